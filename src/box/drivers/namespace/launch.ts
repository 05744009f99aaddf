// Runs the keeper's program, and reads its one line of outcome.
import { type ChildProcess, type StdioOptions, spawn } from "node:child_process";
import { closeSync, openSync, unlinkSync, writeSync } from "node:fs";
import type { Socket } from "node:net";
import { ignore } from "../../../support/async.ts";
import { randomId } from "../../../support/text.ts";

const LAUNCHER_FD = 3;

/** A step of the keeper's that the kernel refused. */
export class StepFailed extends Error {
  readonly step: string;
  /** 0 if the keeper went without a word. */
  readonly errno: number;

  constructor(step: string, errno: number) {
    super(`could not ${step}`);
    this.step = step;
    this.errno = Math.abs(errno);
  }
}

export const RUN_STEP = "run the keeper";

export interface Launched {
  /** An owned box lives as long as this stays open. For a helper, it carries the protocol. */
  socket: Socket;
  /** Resolves when the outer half has let go of the box. It does not keep Node alive. */
  gone: Promise<void>;
  /** Kills the outer half, and so the box, which then records nothing. */
  abandon(): void;
  /** What it was allowed to do without. */
  skipped: StepFailed[];
}

function failureIn(report: string): StepFailed {
  const [, errno = "0", step = "start: the keeper was killed"] = /^(?:failed|skipped) (\d+) (.*)/.exec(report) ?? [];
  return new StepFailed(step, Number(errno));
}

// In a session of its own and with no environment, it holds nothing of the caller's.
async function run(keeper: string, words: string[], stdio: StdioOptions): Promise<ChildProcess> {
  let child: ChildProcess;
  try {
    child = spawn(keeper, words, { argv0: "holdfast-keeper", cwd: "/", env: {}, detached: true, stdio });
    if (child.pid !== undefined) return child;
  } catch (error) {
    throw new StepFailed(RUN_STEP, (error as NodeJS.ErrnoException).errno ?? 0);
  }
  const error = await new Promise<NodeJS.ErrnoException>((resolve) => child.once("error", resolve));
  throw new StepFailed(RUN_STEP, error.errno ?? 0);
}

/** The last of the lines is the outcome. */
function readReport(socket: Socket): Promise<string> {
  return new Promise((resolve) => {
    let text = "";
    const read = (chunk: Buffer) => {
      text += chunk.toString();
      if (!/^(?!skipped ).+\n/m.test(text)) return;
      socket.off("data", read);
      resolve(text);
    };
    socket.on("data", read).on("error", ignore);
    socket.once("close", () => resolve(text));
  });
}

// From a file the keeper can start at once. A pipe could only be written some milliseconds after the spawn.
function openPlan(folder: string, plan: Buffer): number {
  const path = `${folder}/.plan-${randomId()}`;
  let fd: number | undefined;
  try {
    fd = openSync(path, "wx+", 0o600);
    unlinkSync(path);
    writeSync(fd, plan, 0, plan.length, 0);
    return fd;
  } catch (error) {
    if (fd !== undefined) closeSync(fd);
    throw new StepFailed("write to the home folder", (error as NodeJS.ErrnoException).errno ?? 0);
  }
}

/** Null if something else holds the box, or that generation has booted already. */
export async function launch(keeper: string, home: string, plan: Buffer): Promise<Launched | null> {
  const planFd = openPlan(home, plan);
  const running = run(keeper, ["boot"], [planFd, "ignore", "ignore", "pipe"]);
  closeSync(planFd);
  const child = await running;
  const exited = new Promise<void>((resolve) => child.once("exit", () => resolve()));
  const socket = child.stdio[LAUNCHER_FD] as Socket;
  const lines = (await readReport(socket)).split("\n");
  const skipped = lines.filter((each) => each.startsWith("skipped ")).map(failureIn);
  const line = lines[skipped.length] ?? "";
  if (line.startsWith("ready ")) {
    child.unref();
    // An owned box's outer half hangs up just before it exits.
    const hungUp = new Promise<void>((resolve) => socket.once("end", resolve));
    return {
      socket: socket.unref(),
      gone: Promise.race([exited, hungUp]),
      abandon: () => child.kill("SIGKILL"),
      skipped,
    };
  }
  socket.destroy();
  await exited; // until then it holds the box's lock
  if (line === "busy" || line === "stale") return null;
  throw failureIn(line);
}

/** Runs one of the keeper's short modes to its end. */
export async function runTool(keeper: string, words: string[]): Promise<void> {
  const child = await run(keeper, words, ["ignore", "ignore", "pipe"]);
  let report = "";
  child.stderr?.on("data", (chunk: Buffer) => {
    report += chunk.toString();
  });
  if ((await new Promise((resolve) => child.once("close", resolve))) !== 0) throw failureIn(report);
}
