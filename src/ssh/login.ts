// Who a connection is in the box, and how its commands start.
import type { Process, TerminalSize } from "../api/types.ts";
import type { Box } from "../box/box.ts";
import type { Command } from "../keeper/messages.ts";
import { defaultUser } from "./config.ts";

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
const NAME_TERMINAL = `[ -t 0 ] && SSH_TTY=$(tty 2>/dev/null) && export SSH_TTY`;
// The arguments are the shell and the command. A function has its own, so no script can change those.
const PRELUDE = `${NAME_TERMINAL}; _profiles() { ${PROFILES}; }`;
const RUN_COMMAND = `${PRELUDE}; _profiles; exec "$1" -c "$2"`;
const RUN_SHELL = `${PRELUDE}; [ -r /etc/profile ] || _profiles; exec "$1" -l`;

// Programs look for these to know that they are remote. There are no real addresses to give.
const SSH_VARIABLES = { SSH_CLIENT: "127.0.0.1 0 22", SSH_CONNECTION: "127.0.0.1 0 127.0.0.1 22" };

export interface ShellRequest {
  /** Null for a login shell. */
  command: string | null;
  env: Record<string, string>;
  tty: TerminalSize | undefined;
}

export interface Login {
  /** The user's home, or the box's working folder if there is none. */
  folder: string;
  /** The process is hung up on when this client detaches or is lost. */
  startShell(request: ShellRequest): Promise<Process>;
  startWorker(program: Command["program"], words: string[]): Promise<Process>;
}

/** Boots the box if `exec` would, and throws what `exec` would. */
export async function logIn(box: Box, wanted: string): Promise<Login> {
  const info = await box.info();
  const user = wanted === defaultUser(info) ? undefined : wanted;
  const name = user ?? info.user;
  const survey = ["sh", "-c", SURVEY, "sh", name, info.cwd];
  // Another user may not be let into the box's working folder.
  const { stdout } = await box.run(survey, { user, cwd: "/", maxOutputBytes: MAX_SURVEY_BYTES });
  // An image with no shell at all still has its files and ports.
  const [home, found] = stdout.split("\0");
  const [folder, shell] = [home || info.cwd, found || "/bin/sh"];
  // The profiles are for the user's shell, if that can read the scripts above.
  const starter = shell.endsWith("/bash") ? [shell, "--norc"] : ["sh"];

  return {
    folder,
    startShell({ command, env, tty }) {
      const script = command === null ? [RUN_SHELL, "sh", shell] : [RUN_COMMAND, "sh", shell, command];
      const variables = { ...SSH_VARIABLES, USER: name, LOGNAME: name, SHELL: shell, ...env };
      const options = { user, cwd: folder, env: variables, tty, stdin: true };
      return box.spawn([...starter, "-c", ...script], options, { tethered: true });
    },
    startWorker: (program, words) => box.spawn(words, { user, cwd: folder, stdin: true }, { program, env: {} }),
  };
}
