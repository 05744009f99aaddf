// The payloads that more than one part of the client reads or writes.
import { type ErrorCode, HoldfastError } from "../api/errors.ts";
import type { BoxStats } from "../api/limits.ts";
import type { ExitStatus, ProcessInfo, StopReason, TerminalSize } from "../api/types.ts";
import { errnoError } from "../support/failures.ts";
import { Phase, type Program, Reason, Refusal, type Stdin, type ValueOf } from "./protocol.ts";
import { SIGKILL, signalName } from "./signals.ts";
import { protocolError, type Reader, Writer } from "./wire.ts";

export interface Command {
  program: ValueOf<typeof Program>;
  /** Empty for a box with no main command. */
  argv: readonly string[];
  env: Readonly<Record<string, string>>;
  uid: number;
  gid: number;
  /** Besides `gid`. A box with one id has no others. */
  groups?: readonly number[];
  cwd: string;
  makeCwd: boolean;
  stdin: ValueOf<typeof Stdin>;
  terminal: TerminalSize | null;
  timeoutMs: number | null;
  /** The timeout does not count while the box is paused. A gateway does not relay this. */
  timeoutRests?: boolean;
  /** Has the keeper close its terminal or pipes once no client is attached. */
  tethered?: boolean;
  /** Only for a gateway, which works out the ids, the folder and the rest of the environment. Empty for the box's own. */
  user?: string;
}

export function writeCommand(writer: Writer, command: Command): Writer {
  const { groups = [] } = command;
  writer
    .u8(command.program)
    .u8(command.stdin)
    .u8(command.terminal !== null)
    .u32(command.terminal?.cols ?? 0)
    .u32(command.terminal?.rows ?? 0)
    .u64(command.timeoutMs ?? 0)
    .u32(command.uid)
    .u32(command.gid)
    .blob(command.cwd)
    .u8(command.makeCwd)
    .blobs(command.argv)
    .blobs(Object.entries(command.env).map(([name, value]) => `${name}=${value}`))
    .u32(groups.length);
  for (const group of groups) writer.u32(group);
  writer.u8(command.tethered ?? false);
  return writer.blob(command.user ?? "").u8(command.timeoutRests ?? false);
}

/** For a gateway, which is sent commands. What makes no sense in one is for the keeper to refuse. */
export function readCommand(reader: Reader): Command {
  const [program, stdin] = [reader.u8() as Command["program"], reader.u8() as Command["stdin"]];
  const [hasTerminal, cols, rows, timeoutMs] = [reader.u8() !== 0, reader.u32(), reader.u32(), reader.u64() || null];
  const [uid, gid, cwd, makeCwd] = [reader.u32(), reader.u32(), reader.text(), reader.u8() !== 0];
  const [argv, assignments] = [reader.list(() => reader.text()), reader.list(() => reader.text())];
  const env = Object.fromEntries(assignments.map((text) => text.split(/=(.*)/s, 2)));
  const [groups, tethered] = [reader.list(() => reader.u32()), reader.u8() !== 0];
  const user = reader.done ? "" : reader.text();
  const terminal = hasTerminal ? { cols, rows } : null;
  return { program, argv, env, uid, gid, groups, cwd, makeCwd, stdin, terminal, timeoutMs, tethered, user };
}

/** What a keeper has to know of a policy. */
export interface Revision {
  revision: number;
  /** Whether the box needs a supervisor even while it makes no connection. */
  standing: boolean;
  hostPorts: readonly number[];
  /** Paths whose links it is to follow. */
  programs: readonly string[];
}

export function writeRevision({ revision, standing, hostPorts, programs }: Revision): Writer {
  const writer = new Writer().u64(revision).u8(standing).u32(hostPorts.length);
  for (const port of hostPorts) writer.u32(port);
  return writer.blobs(programs);
}

export function exitStatus(code: number, signal: number, timedOut: boolean): ExitStatus {
  return { exitCode: signal ? 128 + signal : code, signal: signal ? signalName(signal) : null, timedOut };
}

export function killedStatus(): ExitStatus {
  return exitStatus(0, SIGKILL, false);
}

export function readExit(reader: Reader): ExitStatus {
  return exitStatus(reader.u8(), reader.u8(), reader.u8() !== 0);
}

export function stopReason(reason: number): StopReason | null {
  if (reason === Reason.none) return null;
  if (reason === Reason.oom) return "oom";
  if (reason === Reason.lost) return "lost";
  return reason === Reason.exited ? "exited" : reason === Reason.stopped ? "stopped" : "killed";
}

/** A keeper's time in ms, or null for "not yet" and for one that no Date can hold. */
export function timeOf(ms: number): number | null {
  return ms > 0 && ms < 8.64e15 ? ms : null;
}

export interface KeeperState {
  generation: number;
  phase: ValueOf<typeof Phase>;
  reason: StopReason | null;
  /** Meaningful once the phase is `ended`. */
  exit: ExitStatus;
  startedAt: number | null;
  finishedAt: number | null;
  paused: boolean;
}

export function readState(reader: Reader): KeeperState {
  const generation = reader.u64();
  const phase = reader.u8();
  if (phase > Phase.ended) throw protocolError("an unknown phase");
  return {
    generation,
    phase: phase as KeeperState["phase"],
    reason: stopReason(reader.u8()),
    exit: readExit(reader),
    startedAt: timeOf(reader.u64()),
    finishedAt: timeOf(reader.u64()),
    paused: readLateFlag(reader),
  };
}

/** One that an older keeper does not send. */
export function readLateFlag(reader: Reader): boolean {
  return !reader.done && reader.u8() !== 0;
}

export function readUsage(reader: Reader): BoxStats {
  return { memoryBytes: reader.u64(), cpuMs: reader.u64(), pids: reader.u32() };
}

export function readProcesses(reader: Reader): ProcessInfo[] {
  const processes: ProcessInfo[] = [];
  while (!reader.done) {
    const [id, pid, tty] = [reader.text(), reader.u32(), reader.u8() !== 0];
    processes.push({ id, pid, tty, cmd: reader.text().split("\0").slice(0, -1) });
  }
  return processes;
}

/** Unlike any other box that is not running, this one has lost nothing. */
export class BoxPaused extends HoldfastError {
  constructor() {
    super("not_running", "The box is paused. Resume it first.");
  }
}

const REFUSALS: Record<number, [ErrorCode, string]> = {
  [Refusal.unsupported]: ["unsupported", "The box was started by an older Holdfast that cannot do this. Restart it."],
  [Refusal.forbidden]: ["permission_denied", "This connection to the box does not have the right to do that."],
  [Refusal.notFound]: ["not_found", "The box has no such process. It may have ended; list those that are running."],
  [Refusal.notRunning]: ["not_running", "The box is stopping, and starts nothing more. Start it again first."],
  [Refusal.limit]: [
    "limit_exceeded",
    "The box already has 1,024 commands or 4,096 attachments open. Wait for some to end, or kill them.",
  ],
  [Refusal.badUser]: [
    "unsupported",
    "The box has no such user id. It has 0 to 65535 if root started it, or if it is from an OCI image and its creator " +
      "has subordinate ids (`holdfast doctor` says how to get those). Any other has one: choose it when you create it.",
  ],
  [Refusal.stale]: ["unavailable", "Another supervisor has taken the box over."],
  [Refusal.unsupervised]: [
    "unavailable",
    "No supervisor has come to open the box's ports. See supervisor/log in HOLDFAST_HOME, and try again.",
  ],
  [Refusal.restless]: [
    "unavailable",
    "One of the box's processes did not stop within 20 s, so the box has been left running. Try again, or stop the box.",
  ],
  [Refusal.noNetwork]: [
    "unsupported",
    "The box cannot have a network here, as whatever Holdfast runs under intercepts system calls with seccomp " +
      "itself. Run Holdfast outside that container.",
  ],
};

export function readRefusal(reader: Reader): HoldfastError {
  const refusal = reader.u8();
  if (refusal === Refusal.system) return errnoError("start a process in the box", reader.u32());
  if (refusal === Refusal.paused) return new BoxPaused();
  const known = REFUSALS[refusal];
  return known ? new HoldfastError(...known) : protocolError("word that it could not read a request");
}
