// What a relay is told to run, given the login's environment.
import { posix } from "node:path";
import type { TerminalSize } from "../api/types.ts";
import type { Command } from "../keeper/messages.ts";
import { Program, Stdin } from "../keeper/protocol.ts";
import { shellWord } from "../support/text.ts";

type Variables = Readonly<Record<string, string>>;

// These describe one link, the shell that started the bridge, or the terminal that the gateway was started at.
const OF_THE_MOMENT = /^(SSH_(CLIENT|CONNECTION|TTY)|PWD|OLDPWD|SHLVL|_|TERM(_PROGRAM.*)?|TMUX.*|STY|LINES|COLUMNS)$/;

export function homeOf(login: Variables): string {
  return login.HOME?.startsWith("/") ? login.HOME : "/";
}

/** A relative path begins at `start`, and "~/" at `home`. */
export function absolute(path: string, home: string, start = home): string {
  return /^~(\/|$)/.test(path) ? posix.resolve(home, `.${path.slice(1)}`) : posix.resolve(start, path);
}

/** A relay runs everything as its own user, whatever the ids say. */
export function plainCommand(login: Variables, argv: readonly string[], more: Partial<Command> = {}): Command {
  const lasting = Object.entries(login).filter(([name]) => !OF_THE_MOMENT.test(name));
  return {
    program: Program.command,
    argv,
    uid: 0,
    gid: 0,
    makeCwd: false,
    stdin: Stdin.open,
    terminal: null,
    timeoutMs: null,
    ...more,
    cwd: absolute(more.cwd ?? ".", homeOf(login)),
    env: { ...Object.fromEntries(lasting), ...more.env },
  };
}

/**
 * The login shell, or a command with the PATH that it sets up. The command goes in a variable and is read by sh, since
 * no way of quoting means the same to bash, fish and tcsh.
 */
export function terminalCommand(
  login: Variables,
  words: readonly string[],
  { cwd, env, size }: { cwd: string | undefined; env: Variables; size: TerminalSize },
): Command {
  const shell = login.SHELL || "/bin/sh";
  const hasLocale = login.LANG || login.LC_ALL || login.LC_CTYPE;
  const usual = { TERM: "xterm-256color", ...(!hasLocale && { LANG: "C.UTF-8" }), ...env };
  if (words.length === 0) return plainCommand(login, [shell, "-l"], { cwd, env: usual, terminal: size });
  // csh takes -l only as its one flag.
  const argv = [shell, ...(shell.endsWith("csh") ? [] : ["-l"]), "-c", `exec /bin/sh -c 'eval "$HOLDFAST_COMMAND"'`];
  const HOLDFAST_COMMAND = `unset HOLDFAST_COMMAND; exec ${words.map(shellWord).join(" ")}`;
  return plainCommand(login, argv, { cwd, env: { ...usual, HOLDFAST_COMMAND }, terminal: size });
}
