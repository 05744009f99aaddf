// The tools with no box. This needs no keeper, so it works inside any other sandbox, a Holdfast box included.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdirSync } from "node:fs";
import { constants, tmpdir } from "node:os";
import type { Readable } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import { ignore } from "../../support/async.ts";
import { explained, unless } from "../../support/failures.ts";
import { findProgram, searchPath } from "../../support/programs.ts";
import { quoted, randomId } from "../../support/text.ts";
import { HOST_FILES } from "./host-files.ts";
import { Pipes } from "./host-pipes.ts";
import { helperEnvironment, startWatchdog } from "./watchdog.ts";
import type { Command, Ending, Leavings, Running, Workplace } from "./workplace.ts";
import { RUN_VARIABLE, UNATTENDED } from "./workplace.ts";

function killGroup({ pid, exitCode, signalCode }: ChildProcess, signal: string): void {
  // Once it has been reaped, its number may be another's.
  if (pid && exitCode === null && signalCode === null) unless(["ESRCH", "EPERM"], () => process.kill(-pid, signal));
}

/** A background child may hold the pipe for ever. But what the command wrote is in it by now, for one turn to read. */
async function endingOf(child: ChildProcess, outputs: Readable[]): Promise<Omit<Ending, "timedOut">> {
  const [code, signal] = (await once(child, "exit")) as [number | null, NodeJS.Signals | null];
  for (let turn = 0; turn < 2 && !outputs.every((output) => output.readableEnded); turn++) await nextTurn();
  return { exitCode: code ?? 128 + (signal ? constants.signals[signal] : 0), signal };
}

export class HostWorkplace implements Workplace {
  readonly folder: string;
  readonly scratch: string;
  readonly shell = findProgram("bash", []) ?? "/bin/sh";
  readonly isBoxed = false;
  readonly isCopy = false;
  readonly files = HOST_FILES;
  readonly remarks = [
    "Commands run directly on the user's machine, with no sandbox. Take care.",
    `Whatever is still running when you finish is killed. If the task needs a service to stay, start it with \`env -u ${RUN_VARIABLE} setsid COMMAND >FILE 2>&1 &\`.`,
  ];

  readonly #id = randomId();
  readonly #env: NodeJS.ProcessEnv;
  readonly #children = new Set<ChildProcess>();
  readonly #outputs = new Set<Readable>();
  #helpers: { sweep(): Promise<void>; pipes: Pipes } | undefined;

  constructor(folder: string, scratch: string, env: Record<string, string>) {
    this.folder = folder;
    this.scratch = scratch;
    this.#env = { PATH: searchPath().join(":"), ...env, ...UNATTENDED, PWD: folder, [RUN_VARIABLE]: this.#id };
  }

  async start({ argv: [program, ...args], input, timeoutMs, onOutput }: Command): Promise<Running> {
    this.#helpers ??= this.#startHelpers();
    const pipe = await this.#helpers.pipes.open();
    let child: ChildProcess;
    try {
      const output = pipe?.writer ?? "pipe";
      // A session of its own has no terminal to prompt on.
      const how = { cwd: this.folder, env: this.#env, detached: true };
      child = spawn(program, args, { ...how, stdio: [input ? "pipe" : "ignore", output, output] });
      if (child.pid === undefined) throw (await once(child, "error"))[0];
    } catch (error) {
      pipe?.reader.destroy();
      throw explained(`run ${quoted(program)} in ${quoted(this.folder)}`, error);
    } finally {
      if (pipe) closeSync(pipe.writer);
    }
    child.stdin?.on("error", ignore).end(input);
    this.#children.add(child);

    const outputs = pipe ? [pipe.reader] : [child.stdout as Readable, child.stderr as Readable];
    for (const output of outputs) {
      this.#outputs.add(output);
      output
        .on("data", onOutput)
        .on("error", ignore)
        .on("close", () => this.#outputs.delete(output));
    }
    let timedOut = false;
    const timeOut = () => {
      timedOut = true;
      killGroup(child, "SIGKILL");
    };
    const timer = timeoutMs === undefined ? undefined : setTimeout(timeOut, timeoutMs);
    const ended = endingOf(child, outputs).then((ending) => {
      clearTimeout(timer);
      this.#children.delete(child);
      // They flow on, or a background child would die at its next write.
      for (const output of outputs) output.off("data", onOutput);
      return { ...ending, timedOut };
    });
    return { ended, kill: async (signal) => killGroup(child, signal), pid: async () => child.pid };
  }

  async close(): Promise<Leavings> {
    for (const child of this.#children) killGroup(child, "SIGKILL");
    await this.#helpers?.sweep();
    for (const output of this.#outputs) output.destroy();
    return { box: null, patch: null };
  }

  #startHelpers() {
    const folder = `${tmpdir()}/holdfast-agent-${this.#id}`;
    // Without it there are no FIFOs, which is no failure.
    const isMade = unless(["ENOENT", "EACCES", "EROFS", "ENOSPC"], () => mkdirSync(folder, 0o700) ?? true);
    return { sweep: startWatchdog(this.#id, isMade ? folder : ""), pipes: new Pipes(folder, helperEnvironment()) };
  }
}
