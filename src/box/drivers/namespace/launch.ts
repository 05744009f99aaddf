// Boots a keeper, and reads its one line of outcome.
import { closeSync, openSync, unlinkSync, writeSync } from "node:fs";
import type { Socket } from "node:net";
import { failureIn, StepFailed, startKeeper } from "../../../keeper/program.ts";
import { ignore } from "../../../support/async.ts";
import { openNameless } from "../../../support/nameless.ts";
import { randomId } from "../../../support/text.ts";

const LAUNCHER_FD = 3;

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

/** Given the inner half's pid, resolves to what it waits to be told of its cgroups. */
export type OnFork = (pid: number) => Promise<Buffer>;

/** The last of the lines is the outcome. */
function readReport(socket: Socket, onFork: (pid: number) => void): Promise<string> {
  return new Promise((resolve) => {
    let text = "";
    const read = (chunk: Buffer) => {
      text += chunk.toString();
      const [line, pid] = /^forked (\d+)\n/.exec(text) ?? [];
      if (line) {
        text = text.slice(line.length);
        onFork(Number(pid));
      }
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
  let fd: number | undefined;
  try {
    fd = openNameless(folder);
    if (fd === undefined) {
      const path = `${folder}/.plan-${randomId()}`;
      fd = openSync(path, "wx+", 0o600);
      unlinkSync(path);
    }
    writeSync(fd, plan, 0, plan.length, 0);
    return fd;
  } catch (error) {
    if (fd !== undefined) closeSync(fd);
    throw new StepFailed("write to the home folder", (error as NodeJS.ErrnoException).errno ?? 0);
  }
}

/** Null if something else holds the box, or that generation has booted already. */
export async function launch(keeper: string, home: string, plan: Buffer, onFork?: OnFork): Promise<Launched | null> {
  const planFd = openPlan(home, plan);
  const running = startKeeper(keeper, ["boot"], [planFd, "ignore", "ignore", "pipe"]);
  closeSync(planFd);
  const child = await running;
  const exited = new Promise<void>((resolve) => child.once("exit", () => resolve()));
  const socket = child.stdio[LAUNCHER_FD] as Socket;
  let answering: Promise<unknown> | undefined;
  const answer = (pid: number) => {
    answering = onFork?.(pid).then((frame) => socket.write(frame));
    answering?.catch(() => socket.destroy());
  };
  const lines = (await readReport(socket, answer)).split("\n");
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
  await (line ? answering?.catch(ignore) : answering); // the keeper's own failure is the better explanation
  if (line === "busy" || line === "stale") return null;
  throw failureIn(line);
}
