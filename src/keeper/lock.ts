// Locks that processes share, and that a killed one cannot leave behind. Node has no flock(), so the keeper takes the
// lock on a descriptor of this process's, where it stays after the keeper has exited.
import { closeSync, mkdirSync, openSync } from "node:fs";
import { dirname } from "node:path";
import { sleep } from "../support/async.ts";
import { describeErrno, explained } from "../support/failures.ts";
import { quoted } from "../support/text.ts";
import { type FindKeeper, runTool, StepFailed } from "./program.ts";

// Each try is one short wait of the keeper's, so that none is left waiting for a process that has gone.
const BETWEEN_TRIES_MS = 1;

export interface LockRequest {
  keeper: FindKeeper;
  /** Made if it is missing, and never to be deleted. A folder that is there will do too. */
  path: string;
  mode: "shared" | "exclusive";
  signal?: AbortSignal | undefined;
  /** Called once, if someone else holds the lock for more than a moment. */
  onWait?(): void;
}

function openLock(path: string): number {
  try {
    try {
      return openSync(path, "r");
    } catch {
      mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
      return openSync(path, "a", 0o600);
    }
  } catch (error) {
    throw explained(`open the lock ${quoted(path)}`, error);
  }
}

async function tryLock(keeper: string, fd: number, { path, mode }: LockRequest): Promise<boolean> {
  try {
    await runTool(keeper, ["lock", mode], fd);
    return true;
  } catch (error) {
    if (error instanceof StepFailed && describeErrno(error.errno).name === "EINTR") return false;
    throw explained(`take the lock ${quoted(path)}`, error);
  }
}

/** Waits for the lock, and holds it while `work` runs. */
export async function withLock<T>(request: LockRequest, work: () => Promise<T>): Promise<T> {
  const { keeper, path, signal, onWait } = request;
  const program = await keeper();
  const fd = openLock(path);
  try {
    for (let tries = 0; !(await tryLock(program, fd, request)); tries++) {
      if (tries === 0) onWait?.();
      await sleep(BETWEEN_TRIES_MS);
      signal?.throwIfAborted();
    }
    return await work();
  } finally {
    closeSync(fd);
  }
}
