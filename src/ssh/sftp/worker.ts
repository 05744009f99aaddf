// A conversation with a file worker in which many requests are under way at once, so that distance costs no speed.
import { HoldfastError } from "../../api/errors.ts";
import type { Process } from "../../api/types.ts";
import { FILE_DEFAULT_MODE, FILE_UNCHANGED_ID, FileFrame } from "../../keeper/protocol.ts";
import { protocolError, Reader, Writer } from "../../keeper/wire.ts";
import { type Deferred, deferred } from "../../support/async.ts";
import { describeErrno } from "../../support/failures.ts";
import { framesOf } from "../streams.ts";

// An honest answer is at most a read of 256 KiB, or a hundred entries with the longest names and targets.
const MAX_ANSWER_BYTES = 512 * 1024;
const MAX_ANSWER_FRAMES = 128;

/** docs/protocol.md says which of these each request uses. */
export interface Fields {
  path?: Buffer;
  other?: Buffer;
  flags?: number;
  mode?: number;
  modifiedMs?: number;
  maxBytes?: number;
  handle?: number;
  offset?: number;
  accessedMs?: number;
  uid?: number;
  gid?: number;
  content?: Buffer;
}

/** A call that the box's kernel refused. */
export class FileFailure extends Error {
  readonly code: string;

  constructor(errno: number) {
    const { name, text } = describeErrno(errno);
    super(text);
    this.code = name;
  }
}

export class FileWorker {
  readonly #process: Process;
  /** The caller bounds these. */
  readonly #waiting: Deferred<Buffer[]>[] = [];
  readonly #ended: Promise<unknown>;
  #hasEnded = false;

  constructor(process: Process) {
    this.#process = process;
    this.#ended = this.#readAnswers()
      .catch((error: unknown) => error)
      .then((error) => {
        this.#hasEnded = true;
        for (const answer of this.#waiting.splice(0)) answer.reject(error);
        return error;
      });
  }

  /** Resolves to why it can answer no more. */
  get ended(): Promise<unknown> {
    return this.#ended;
  }

  /** Requests are carried out in the order of these calls. Resolves to the payloads of the answer's data. */
  ask(type: number, fields: Fields): Promise<Buffer[]> {
    if (this.#hasEnded) return this.#ended.then((error) => Promise.reject(error));
    const payload = new Writer()
      .blob(fields.path ?? "")
      .blob(fields.other ?? "")
      .u32(fields.flags ?? 0)
      .u32(fields.mode ?? FILE_DEFAULT_MODE)
      .u64(fields.modifiedMs ?? 0)
      .u64(fields.maxBytes ?? 0)
      .u32(fields.handle ?? 0)
      .u64(fields.offset ?? 0)
      .u64(fields.accessedMs ?? 0)
      .u32(fields.uid ?? FILE_UNCHANGED_ID)
      .u32(fields.gid ?? FILE_UNCHANGED_ID);
    if (fields.content) payload.raw(fields.content);
    const answer = deferred<Buffer[]>();
    this.#waiting.push(answer);
    this.#process.stdin.write(payload.frame(0, type));
    return answer.promise;
  }

  /** For the requests that answer with one piece of data. */
  async askOne(type: number, fields: Fields): Promise<Buffer> {
    const [data] = await this.ask(type, fields);
    if (!data) throw protocolError("no answer about a file");
    return data;
  }

  close(): void {
    this.#process.detach();
  }

  async #readAnswers(): Promise<never> {
    let [data, bytes]: [Buffer[], number] = [[], 0];
    for await (const { type, parts } of framesOf(this.#process)) {
      if (type === FileFrame.result) {
        const errno = new Reader(parts).u32();
        const answer = this.#waiting.shift();
        if (errno === 0) answer?.resolve(data);
        else answer?.reject(new FileFailure(errno));
        [data, bytes] = [[], 0];
        continue;
      }
      const payload = Buffer.concat(parts);
      bytes += payload.length;
      if (data.push(payload) > MAX_ANSWER_FRAMES || bytes > MAX_ANSWER_BYTES) throw protocolError("too long an answer");
    }
    throw new HoldfastError("unavailable", "The box stopped, or ended the transfer. Connect again.");
  }
}
