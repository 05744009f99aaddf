// What a keeper is told to run, given a box's spec.

import { posix } from "node:path";
import { HoldfastError } from "../api/errors.ts";
import type { Abortable, TerminalSize } from "../api/types.ts";
import type { Account } from "../image/accounts.ts";
import { HOSTNAME } from "../image/system/system.ts";
import type { Command } from "../keeper/messages.ts";
import { Program, Stdin } from "../keeper/protocol.ts";
import { placeholdersIn } from "./network/spec.ts";
import { type Base, type BoxSpec, isJob, SSH_AGENT_SOCKET } from "./spec.ts";

const DOCKER_PATH = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];
const SHELL = ["sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"];

export interface ExecRequest {
  cwd?: string;
  env?: Record<string, string>;
  user?: Account;
  tty?: TerminalSize | null;
  stdin?: boolean;
  timeoutMs?: number;
}

/** As a caller gives it, with a user that has yet to be looked up. */
export type ExecWish = Omit<ExecRequest, "user"> & Abortable & { user?: string };

export function searchPathOf({ system, image }: Base): string[] {
  return image?.env.PATH?.split(":") ?? system?.path ?? DOCKER_PATH;
}

function imageVariables({ system, image }: Base, { name, home }: Account): Record<string, string> {
  const usual: Record<string, string> = system ? { USER: name, LOGNAME: name, LANG: "C.UTF-8" } : { HOSTNAME };
  return { HOME: home, ...usual, ...image?.env };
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
    ...(tty && { TERM: "xterm-256color" }),
    ...imageVariables(spec, user),
    PATH: (spec.restrictions?.searchPath ?? searchPathOf(spec)).join(":"),
    ...(spec.sshAgent && { SSH_AUTH_SOCK: SSH_AGENT_SOCKET }),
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
    groups: user.groups,
    cwd,
    // Any other folder that is missing is more likely a slip than a wish.
    makeCwd: cwd === spec.cwd,
    stdin: (request.stdin ?? tty) ? Stdin.open : Stdin.closed,
    terminal: tty,
    timeoutMs: request.timeoutMs ?? null,
  };
}

/** The main command's, or none. */
export function mainWords({ image, entrypoint, cmd }: BoxSpec): string[] {
  return [...(image?.entrypoint ?? []), ...entrypoint, ...(cmd.length > 0 ? cmd : (image?.cmd ?? []))];
}

export function mainCommand(spec: BoxSpec): Command {
  const words = mainWords(spec);
  // An image's default is often a shell, which stays only as long as its stdin does.
  const wanted = spec.stdin ?? (words.length > 0 && !isJob(spec) ? true : undefined);
  const command = execCommand(spec, words.length === 0 && spec.tty ? SHELL : words, { tty: spec.tty, stdin: wanted });
  const stdin = wanted === undefined && !spec.tty ? Stdin.ifAttached : command.stdin;
  return { ...command, stdin, timeoutMs: spec.timeoutMs };
}

/** One of the keeper's own programs, as the box's user. */
export function workerCommand(spec: BoxSpec, program: Command["program"], argument: string): Command {
  const command = execCommand(spec, [argument], { stdin: true });
  return { ...command, program, env: {}, cwd: "/", makeCwd: false };
}
