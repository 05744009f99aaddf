// Who a connection is in the box, and how its commands start.
import type { Process, TerminalSize } from "../api/types.ts";
import type { Box } from "../box/box.ts";
import { RUN_COMMAND, RUN_SHELL, surveyLogin } from "../box/logins.ts";
import type { Command } from "../keeper/messages.ts";
import { defaultUser } from "./config.ts";

const NAME_TERMINAL = `[ -t 0 ] && SSH_TTY=$(tty 2>/dev/null) && export SSH_TTY`;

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
  const user = wanted === defaultUser(await box.info()) ? undefined : wanted;
  const { name, folder, shell, starter } = await surveyLogin(box, user);
  return {
    folder,
    startShell({ command, env, tty }) {
      const [script, ...words] = command === null ? [RUN_SHELL, shell] : [RUN_COMMAND, shell, "-c", command];
      const variables = { ...SSH_VARIABLES, USER: name, LOGNAME: name, SHELL: shell, ...env };
      const options = { user, cwd: folder, env: variables, tty, stdin: true };
      return box.spawn([...starter, "-c", `${NAME_TERMINAL}; ${script}`, "sh", ...words], options, { tethered: true });
    },
    startWorker: (program, words) => box.spawn(words, { user, cwd: folder, stdin: true }, { program, env: {} }),
  };
}
