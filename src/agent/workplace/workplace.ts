// Where the tools act: in a box, or on this machine.
import type { ExitStatus, Files } from "../../api/types.ts";
import { ignore, within } from "../../support/async.ts";

// Time for git to take its lock files away, and little enough that an interrupt feels prompt.
const GRACE_MS = 500;

/** Every command has this variable, so that what it leaves running can be found, in whatever process group. */
export const RUN_VARIABLE = "HOLDFAST_AGENT_RUN";

/** Shell that kills the processes whose RUN_VARIABLE is $1. It looks again, as one may have forked meanwhile. */
export const SWEEP = `for round in 1 2 3 4 5; do
  found=$(grep -lsF "${RUN_VARIABLE}=$1" /proc/[0-9]*/environ)
  [ -n "$found" ] || break
  for file in $found; do file=\${file%/*}; kill -s KILL "\${file##*/}"; done
done`;

/** Reading a process's environment waits for that process, which may be stuck in the kernel. */
export const SWEEP_PATIENCE_MS = 3000;

/** Nobody is there to answer a pager, an editor or a password prompt. */
export const UNATTENDED = { PAGER: "cat", GIT_PAGER: "cat", GIT_EDITOR: "true", GIT_TERMINAL_PROMPT: "0" };

export interface Command {
  argv: [string, ...string[]];
  input?: Buffer;
  /** Kills its process group. */
  timeoutMs?: number;
  /** Gets stdout and stderr. */
  onOutput(bytes: Buffer): void;
}

export interface Ending extends ExitStatus {
  oom?: boolean;
}

export interface Running {
  /** Resolves when it has exited and its output has arrived, whatever it has left in the background. */
  ended: Promise<Ending>;
  /** Signals its process group. */
  kill(signal: "SIGTERM" | "SIGKILL"): Promise<void>;
  /** As commands see it. It may be unknown once the process has ended. */
  pid(): Promise<number | undefined>;
}

/** Paths are absolute. */
export type WorkFiles = Pick<Files, "stat" | "list" | "createReadStream" | "write" | "rename" | "remove">;

/** What a run leaves behind. */
export interface Leavings {
  /** The name of the box that holds the work. */
  box: string | null;
  patch: Buffer | null;
}

export interface Workplace {
  /** Where commands start, and relative paths begin. */
  readonly folder: string;
  /** For outputs that are too long to show. It is made on first use. */
  readonly scratch: string;
  readonly shell: string;
  readonly isBoxed: boolean;
  /** Whether what is written under `folder` goes to a copy, and not to the user's own files. */
  readonly isCopy: boolean;
  /** What the model is told of it. */
  readonly remarks: readonly string[];
  readonly files: WorkFiles;
  start(command: Command): Promise<Running>;
  /** Ends all that was started. */
  close(): Promise<Leavings>;
}

/** Runs a command to its end. The signal brings that end about. */
export async function runCommand(place: Workplace, command: Command, signal: AbortSignal): Promise<Ending> {
  signal.throwIfAborted();
  const running = await place.start(command);
  const end = async () => {
    await running.kill("SIGTERM");
    await within(GRACE_MS, running.ended);
    await running.kill("SIGKILL");
  };
  const onAbort = () => void end().catch(ignore);
  if (signal.aborted) onAbort();
  signal.addEventListener("abort", onAbort);
  return running.ended.finally(() => signal.removeEventListener("abort", onAbort));
}
