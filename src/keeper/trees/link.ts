// The pipes to a tree's keeper. Requests go in batches, and answers come in the order of the questions.
import type { ChildProcess } from "node:child_process";
import { HoldfastError } from "../../api/errors.ts";
import { type Deferred, deferred, ignore } from "../../support/async.ts";
import { failureIn, type StepFailed } from "../program.ts";
import { FrameDecoder, HEADER_BYTES, Reader } from "../wire.ts";

const BATCH_BYTES = 256 * 1024;
// Enough for the keeper to have work while the next is being made.
const MAX_BATCHES_SENT = 8;

export class Link {
  readonly #child: ChildProcess;
  readonly #gone = deferred<void>();
  readonly #questions: Deferred<Reader>[] = [];
  // The socket is done with a batch when it calls back, so they are used again and the collector has no work.
  readonly #spare: Buffer[] = [];
  #batch: Buffer | undefined;
  #batchBytes = 0;
  #batchesSent = 0;
  #room: Deferred<void> | undefined;
  #end: { reason: unknown } | undefined;

  constructor(child: ChildProcess, explain: (failure: StepFailed) => unknown, signal: AbortSignal | undefined) {
    this.#child = child;
    const decoder = new FrameDecoder();
    let report = "";
    const abort = () => this.#stop(signal?.reason);
    child.stdin?.on("error", ignore);
    child.stdout?.on("error", ignore).on("data", (chunk: Buffer) => {
      try {
        for (const { parts } of decoder.decode(chunk)) this.#questions.shift()?.resolve(new Reader(parts));
      } catch (error) {
        this.#stop(error);
      }
    });
    child.stderr?.on("error", ignore).on("data", (chunk: Buffer) => {
      // A file's name may hold line ends, and only the report's own is at its end.
      report += chunk.toString().replace(/[\n\r\u2028\u2029](?!$)/g, " ");
    });
    child.on("error", ignore).once("close", () => {
      signal?.removeEventListener("abort", abort);
      this.#stop(explain(failureIn(report)));
      this.#gone.resolve();
    });
    signal?.addEventListener("abort", abort);
    if (signal?.aborted) abort();
  }

  get isOpen(): boolean {
    return !this.#end;
  }

  #stop(reason: unknown): void {
    if (this.#end) return;
    this.#end = { reason };
    for (const waiter of [...this.#questions.splice(0), this.#room]) waiter?.reject(reason);
    this.#child.stdin?.destroy();
    this.#child.kill("SIGKILL");
  }

  /** Queues bytes, which the caller may then change. */
  send(bytes: Uint8Array): void {
    if (this.#end) throw this.#end.reason;
    for (let at = 0; at < bytes.length; ) {
      this.#batch ??= this.#spare.pop() ?? Buffer.allocUnsafeSlow(BATCH_BYTES);
      const count = Math.min(bytes.length - at, BATCH_BYTES - this.#batchBytes);
      this.#batch.set(count === bytes.length ? bytes : bytes.subarray(at, at + count), this.#batchBytes);
      at += count;
      this.#batchBytes += count;
      if (this.#batchBytes === BATCH_BYTES) this.flush();
    }
  }

  /** Queues a frame whose whole payload is these bytes. */
  sendPayload(type: number, payload: Uint8Array): void {
    const header = Buffer.alloc(HEADER_BYTES);
    header.writeUInt32LE(payload.length);
    header.writeUInt8(type, HEADER_BYTES - 1);
    this.send(header);
    this.send(payload);
  }

  flush(): void {
    const batch = this.#batch;
    if (!batch) return;
    this.#batchesSent++;
    this.#child.stdin?.write(batch.subarray(0, this.#batchBytes), (error) => {
      // The keeper has gone, and its report is on the way.
      if (error) return;
      if (--this.#batchesSent < MAX_BATCHES_SENT) this.#spare.push(batch);
      if (this.#batchesSent >= MAX_BATCHES_SENT) return;
      this.#room?.resolve();
      this.#room = undefined;
    });
    [this.#batch, this.#batchBytes] = [undefined, 0];
  }

  /** What to wait for before sending more, if anything. */
  backlog(): Promise<void> | undefined {
    if (this.#end) throw this.#end.reason;
    if (this.#batchesSent >= MAX_BATCHES_SENT) this.#room ??= deferred();
    return this.#room?.promise;
  }

  /** Its rejection need not be handled. */
  ask(frame: Buffer): Promise<Reader> {
    const answer = deferred<Reader>();
    if (this.#end) answer.reject(this.#end.reason);
    else {
      this.#questions.push(answer);
      this.send(frame);
      this.flush();
    }
    return answer.promise;
  }

  close(): Promise<void> {
    this.#stop(new HoldfastError("closed", "The tree of files has been closed. Open it again."));
    return this.#gone.promise;
  }
}
