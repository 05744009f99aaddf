// What a keeper is told to run, given a box's spec.

import { posix } from "node:path";
import { HoldfastError } from "../api/errors.ts";
import type { TerminalSize } from "../api/types.ts";
import type { Account } from "../image/accounts.ts";
import type { Command } from "../keeper/messages.ts";
import { Program, Stdin } from "../keeper/protocol.ts";
import { placeholdersIn } from "./network/spec.ts";
import { type BoxSpec, isJob } from "./spec.ts";

const SHELL = ["sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"];

export interface ExecRequest {
  cwd?: string;
  env?: Record<string, string>;
  user?: Account;
  tty?: TerminalSize | null;
  stdin?: boolean;
  timeoutMs?: number;
}

export function execCommand(spec: BoxSpec, argv: readonly string[], request: ExecRequest): Command {
  const { user = spec.user, tty = null } = request;
  if (spec.restrictions?.fixedUser && (user.uid !== spec.user.uid || user.gid !== spec.user.gid)) {
    throw new HoldfastError(
      "permission_denied",
      "The box's policy names the user that all of it runs as. Leave the user out.",
    );
  }
  const env = {
    PATH: (spec.restrictions?.searchPath ?? spec.image.path).join(":"),
    HOME: user.home,
    USER: user.name,
    LOGNAME: user.name,
    LANG: "C.UTF-8",
    ...(tty && { TERM: "xterm-256color" }),
    ...spec.network?.env,
    ...spec.env,
    ...request.env,
    // Last, so that passing a variable along never passes a secret.
    ...placeholdersIn(spec.network?.secrets ?? []),
  };
  const cwd = posix.resolve(spec.cwd, request.cwd ?? ".");
  return {
    program: Program.command,
    argv,
    env,
    uid: user.uid,
    gid: user.gid,
    cwd,
    // Any other folder that is missing is more likely a slip than a wish.
    makeCwd: cwd === spec.cwd,
    stdin: (request.stdin ?? tty) ? Stdin.open : Stdin.closed,
    terminal: tty,
    timeoutMs: request.timeoutMs ?? null,
  };
}

export function mainCommand(spec: BoxSpec): Command {
  const argv = isJob(spec) ? [...spec.entrypoint, ...spec.cmd] : spec.tty ? SHELL : [];
  const command = execCommand(spec, argv, { tty: spec.tty, stdin: spec.stdin ?? undefined });
  const stdin = spec.stdin === null && !spec.tty ? Stdin.ifAttached : command.stdin;
  return { ...command, stdin, timeoutMs: spec.timeoutMs };
}

/** One of the keeper's own programs, as the box's user. */
export function workerCommand(spec: BoxSpec, program: Command["program"], argument: string): Command {
  const command = execCommand(spec, [argument], { stdin: true });
  return { ...command, program, env: {}, cwd: "/", makeCwd: false };
}
