// Runs git on a machine: with no prompt, within a time, and with a bound on what it prints.
import { posix } from "node:path";
import { HoldfastError, type RunResult } from "../../api/errors.ts";
import { Gate, within } from "../../support/async.ts";
import { roughDuration, SECOND_MS } from "../../support/durations.ts";
import { errorCode } from "../../support/failures.ts";
import { formatSize } from "../../support/sizes.ts";
import { printable } from "../../support/text.ts";
import type { Machine } from "../machine.ts";

const USUAL_TIMEOUT_MS = 30 * SECOND_MS;
// The machine ends a command at its timeout. Only over a link that has died does it take this much longer to say so.
const SILENCE_MS = 15 * SECOND_MS;
const USUAL_MAX_OUTPUT_BYTES = 8 * 1024 * 1024;
const MAX_TOLD_CHARACTERS = 2000;
// Each is a round trip to a host, and they should overlap; but the machine has other work to do.
const RUNS_AT_ONCE = 12;
const NOT_INSTALLED = 127;

const ENVIRONMENT = {
  GIT_TERMINAL_PROMPT: "0",
  GIT_ASKPASS: "",
  SSH_ASKPASS_REQUIRE: "never",
  GCM_INTERACTIVE: "never",
  GIT_EDITOR: "true",
  // Otherwise `status` writes the index, and an agent's own git may find it locked.
  GIT_OPTIONAL_LOCKS: "0",
  // LC_ALL would change the encoding of the user's hooks as well.
  LANGUAGE: "en",
};

/** With quoted paths, output is ASCII, and no byte of a name is lost in reading it as text. */
export const SETTINGS = ["-c", "core.quotePath=true", "-c", "core.fsmonitor="];

export interface Job {
  /** It completes "Cannot …". */
  action: string;
  /** An absolute path: the top of a worktree, or a bare repository. */
  folder: string;
  /** The folder may be any within a repository. */
  looksUpward?: boolean;
  /** Git may exit with a hook's status, which then says nothing of whether git is installed. */
  runsHooks?: boolean;
  input?: string | Uint8Array;
  timeoutMs?: number;
  maxOutputBytes?: number;
  /** What to do about its being too slow, or too large. */
  wayOut?: string;
}

/** Less the one newline that ends it, since a path may end in another. */
export function oneLine(output: string): string {
  return output.replace(/\n$/, "");
}

export function linesIn(output: string): string[] {
  return output.split("\n").filter(Boolean);
}

export function isObjectId(text: string): boolean {
  return /^([0-9a-f]{40}|[0-9a-f]{64})$/.test(text);
}

/** The end of what it said, without the credentials that a URL in the user's settings may have. */
export function lastWords({ stdout, stderr, exitCode }: RunResult): string {
  const said = (stderr.trim() || stdout.trim()).replace(/:\/\/[^/\s]{1,1000}@/g, "://").slice(-MAX_TOLD_CHARACTERS);
  const lines = said
    .split(/[\r\n]+/)
    .map((line) => printable(line.replace(/^(fatal|error): /, "").replace(/\t/g, " ")));
  return lines.join("\n") || `git exited with ${exitCode}`;
}

export function failure({ action }: Pick<Job, "action">, result: RunResult): HoldfastError {
  return new HoldfastError("conflict", `Cannot ${action}. Git says: ${lastWords(result)}`);
}

export function nonsense({ action }: Pick<Job, "action">): HoldfastError {
  return new HoldfastError("protocol", `Cannot ${action}: git's answer makes no sense. Check that it is the real git.`);
}

export class Git {
  readonly machine: Machine;
  readonly #signal: AbortSignal | undefined;
  readonly #gate = new Gate(RUNS_AT_ONCE);

  /** `signal` is for reading alone: a change that has several steps should not be left in the middle. */
  constructor(machine: Machine, signal?: AbortSignal) {
    this.machine = machine;
    this.#signal = signal;
  }

  /** Gives all that it printed, or throws. */
  async output(job: Job, args: string[]): Promise<string> {
    const result = await this.attempt(job, args);
    if (result.exitCode !== 0) throw failure(job, result);
    if (result.truncated) throw tooLarge(job);
    return result.stdout;
  }

  /** Throws only if git is not there, or does not finish. */
  attempt(job: Job, args: string[]): Promise<RunResult> {
    return this.#run(job, ["git", "-C", job.folder, ...SETTINGS, ...args]);
  }

  /** For steps that would each be a round trip. The script is ours alone, and has `args` as "$1" and so on. */
  script(job: Job, script: string, args: string[]): Promise<RunResult> {
    return this.#run(job, ["sh", "-ec", `cd "$0"\n${script}`, job.folder, ...args]);
  }

  /** `~` is the home folder. */
  async absolute(path: string): Promise<string> {
    if (path.startsWith("/")) return path;
    const isAtHome = /^~(\/|$)/.test(path);
    const job = { action: `find the ${isAtHome ? "home" : "working"} folder`, folder: "/" };
    const start = oneLine((await this.#run(job, ["sh", "-c", isAtHome ? "printenv HOME" : "pwd -P"])).stdout);
    if (start.startsWith("/")) return posix.join(start, isAtHome ? path.slice(1) : path);
    throw new HoldfastError("not_found", `Cannot ${job.action}. Give an absolute path.`);
  }

  async exists(path: string): Promise<boolean> {
    try {
      return !!(await this.machine.files.stat(path, { signal: AbortSignal.timeout(USUAL_TIMEOUT_MS) }));
    } catch (error) {
      if (errorCode(error) === "not_found") return false;
      throw error instanceof HoldfastError ? error : tooSlow({ action: "look at a folder", folder: path });
    }
  }

  #run(job: Job, command: string[]): Promise<RunResult> {
    const { folder, input, timeoutMs = USUAL_TIMEOUT_MS, maxOutputBytes = USUAL_MAX_OUTPUT_BYTES } = job;
    // A folder that has lost its .git must not pass for a part of the repository around it.
    const env = { ...ENVIRONMENT, ...(!job.looksUpward && { GIT_CEILING_DIRECTORIES: posix.dirname(folder) }) };
    return this.#gate.pass(async () => {
      this.#signal?.throwIfAborted();
      const running = this.machine.run(command, { env, input, timeoutMs, maxOutputBytes, signal: this.#signal });
      const result = await within(timeoutMs + SILENCE_MS, running);
      if (!result || result.timedOut) throw tooSlow(job);
      if (result.exitCode !== NOT_INSTALLED || job.runsHooks) return result;
      throw new HoldfastError(
        "unsupported",
        `Cannot ${job.action}: ${lastWords(result)}\nThe machine needs git 2.25 or later, and sh. Install them.`,
      );
    });
  }
}

function tooSlow({ action, timeoutMs = USUAL_TIMEOUT_MS, wayOut = "Try again." }: Job): HoldfastError {
  return new HoldfastError("unavailable", `Cannot ${action}: no answer came in ${roughDuration(timeoutMs)}. ${wayOut}`);
}

export function tooLarge({ action, maxOutputBytes = USUAL_MAX_OUTPUT_BYTES, wayOut = "" }: Job): HoldfastError {
  const message = `Cannot ${action}: git's answer is over ${formatSize(maxOutputBytes)}. ${wayOut}`;
  return new HoldfastError("limit_exceeded", message.trimEnd());
}
