// How a command starts as if its user had logged in to a box.
import type { Box } from "./box.ts";

const MAX_SURVEY_BYTES = 16 * 1024;

// Prints the folder to start in and the shell of the user in $1, with nothing but what every sh has built in. A shell
// that turns logins away is passed over: whoever is here could run any command with `exec`.
const SURVEY = `
cd || cd "$2"; shell=
while IFS=: read -r name _ _ _ _ _ own || [ -n "$name" ]; do
  if [ "$name" = "$1" ]; then shell=$own; break; fi
done </etc/passwd
case $shell in */nologin | */false | */true | [!/]*) shell= ;; esac
[ -x "$shell" ] || shell=$(command -v bash || command -v sh)
printf '%s\\0' "$PWD" "$shell"`;

// scp and rsync take whatever is on stdin and stdout for their own. With `command`, a script's error ends only it.
const PROFILES = `for _f in /etc/profile.d/*.sh; do [ -r "$_f" ] && command . "$_f"; done </dev/null >/dev/null`;
// A function has arguments of its own, so no script can change those that follow.
const PRELUDE = `_profiles() { ${PROFILES}; }`;

/** A script for sh, whose arguments are the command. */
export const RUN_COMMAND = `${PRELUDE}; _profiles; exec "$@"`;
/** A script for sh, whose argument is the shell. */
export const RUN_SHELL = `${PRELUDE}; [ -r /etc/profile ] || _profiles; exec "$1" -l`;

export interface LoginPlace {
  name: string;
  /** The user's home, or the box's working folder if there is none. */
  folder: string;
  shell: string;
  /** What runs the scripts above: the user's shell if it can, since the profiles are for that. */
  starter: string[];
}

/** Boots the box if `exec` would, and throws what `exec` would. With no `user`, it is for the box's own. */
export async function surveyLogin(box: Box, user?: string): Promise<LoginPlace> {
  const info = await box.info();
  const name = user ?? info.user;
  const survey = ["sh", "-c", SURVEY, "sh", name, info.cwd];
  // Another user may not be let into the box's working folder.
  const { stdout } = await box.run(survey, { user, cwd: "/", maxOutputBytes: MAX_SURVEY_BYTES });
  // An image with no shell at all still has its files and ports.
  const [home, found] = stdout.split("\0");
  const shell = found || "/bin/sh";
  return { name, folder: home || info.cwd, shell, starter: shell.endsWith("/bash") ? [shell, "--norc"] : ["sh"] };
}
