import { HoldfastError, type RunResult } from "../api/errors.ts";
import type { CollectOptions, Process } from "../api/types.ts";
import { abortable } from "../support/async.ts";
import { printable, quoted } from "../support/text.ts";
import { ranOutOfMemory } from "./process.ts";

const DEFAULT_MAX_OUTPUT_BYTES = 10 * 1024 * 1024;
const STDERR_IN_MESSAGE_CHARACTERS = 500;

function isContinuation(byte: number | undefined): boolean {
  return byte !== undefined && (byte & 0xc0) === 0x80;
}

/** Keeps the first and the last half of at most `limit` bytes, in one buffer whose second half is a ring. */
export class HeadAndTail {
  readonly #limit: number;
  readonly #headBytes: number;
  #bytes = Buffer.alloc(0);
  #total = 0;

  constructor(limit: number) {
    this.#limit = limit;
    this.#headBytes = Math.floor(limit / 2);
  }

  get truncated(): boolean {
    return this.#total > this.#limit;
  }

  get #position(): number {
    const tailBytes = this.#limit - this.#headBytes;
    return this.#total < this.#limit ? this.#total : this.#headBytes + ((this.#total - this.#limit) % tailBytes);
  }

  add(chunk: Buffer): void {
    const needed = Math.min(this.#total + chunk.length, this.#limit);
    if (needed > this.#bytes.length) {
      const larger = Buffer.allocUnsafe(Math.min(Math.max(needed, this.#bytes.length * 2), this.#limit));
      this.#bytes.copy(larger);
      this.#bytes = larger;
    }
    for (let copied = 0; copied < chunk.length; ) {
      const count = chunk.copy(this.#bytes, this.#position, copied);
      copied += count;
      this.#total += count;
    }
  }

  text(): string {
    if (!this.truncated) return this.#bytes.toString("utf8", 0, this.#total);
    const head = this.#bytes.subarray(0, this.#headBytes);
    const tail = Buffer.concat([
      this.#bytes.subarray(this.#position),
      this.#bytes.subarray(this.#headBytes, this.#position),
    ]);
    // Neither cut leaves half a character behind.
    let tailStart = 0;
    while (tailStart < 3 && isContinuation(tail[tailStart])) tailStart++;
    return (
      new TextDecoder("utf-8", { ignoreBOM: true }).decode(head, { stream: true }) + tail.toString("utf8", tailStart)
    );
  }
}

/** Feeds a process its input, and gathers its output until it ends. */
export async function collect(process: Process, options: CollectOptions): Promise<RunResult> {
  const startedAt = Date.now();
  const limit = options.maxOutputBytes ?? DEFAULT_MAX_OUTPUT_BYTES;
  const [stdout, stderr] = [new HeadAndTail(limit), new HeadAndTail(limit)];
  const read = (name: "stdout" | "stderr", kept: HeadAndTail) =>
    new Promise((resolve, reject) => {
      process[name].on("data", (chunk: Buffer) => kept.add(chunk));
      process[name].on("end", resolve).on("error", reject);
    });
  // A terminal is never closed, so it has to be told that there is no input.
  if (options.input !== undefined || process.tty) process.stdin.end(options.input);

  const work = Promise.all([read("stdout", stdout), read("stderr", stderr), process.wait()]);
  const [, , exit] = await abortable(work, options.signal).finally(() => process.detach());
  return {
    ...exit,
    oom: ranOutOfMemory(process),
    stdout: stdout.text(),
    stderr: stderr.text(),
    truncated: stdout.truncated || stderr.truncated || process.dropped.stdout + process.dropped.stderr > 0,
    durationMs: Date.now() - startedAt,
  };
}

/** Throws for a failure, if asked to. Only the program is named: its arguments may hold secrets. */
export function checked(result: RunResult, program: string, { check }: CollectOptions): RunResult {
  if (!check || result.exitCode === 0) return result;
  const how = result.timedOut ? "timed out" : result.oom ? "ran out of memory" : `exited with ${result.exitCode}`;
  const lastWords = result.stderr.trimEnd().slice(-STDERR_IN_MESSAGE_CHARACTERS);
  const detail = lastWords ? `:\n${lastWords.split("\n").map(printable).join("\n")}` : ".";
  throw new HoldfastError("command_failed", `${quoted(program)} ${how}${detail}`, { result });
}
