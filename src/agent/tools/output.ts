// Output of any length: the model gets its two ends, and the name of a file that has the rest.
import { PassThrough } from "node:stream";
import { StringDecoder } from "node:string_decoder";
import { Gathered } from "../../support/gathered.ts";
import { formatSize } from "../../support/sizes.ts";
import { randomId } from "../../support/text.ts";
import type { SecretMask } from "../mask.ts";
import type { Workplace } from "../workplace/workplace.ts";
import { MAX_OUTPUT_LINES, type Outcome, type ToolContext } from "./tool.ts";

// It also bounds the memory that a slow disk can cost.
const MAX_LOG_BYTES = 32 * 1024 * 1024;
// A failure is mostly told at the end, but a compiler's first error is the one that counts.
const HEAD_SHARE = 0.2;
// So that the remark on the cut fits too.
const REMARK_BYTES = 256;
const REMARK_LINES = 4;
const NEWLINE = 0x0a;

/** Turns bytes into masked text, wherever they are cut. Called with none, it gives the rest. */
export function maskingDecoder(mask: SecretMask): (bytes?: Buffer) => string {
  const [decoder, masked] = [new StringDecoder(), mask.stream()];
  return (bytes) => (bytes ? masked(decoder.write(bytes)) : masked(decoder.end(), true));
}

/** A file where the tools run. It is written from here, and not by the command, so that it is masked and bounded. */
export class Log {
  readonly path: string;
  readonly #content = new PassThrough();
  readonly #written: Promise<boolean>;
  #bytes = 0;

  /** Nothing is written after `signal` aborts. A write would boot a box that has been stopped. */
  constructor({ files, scratch }: Workplace, signal?: AbortSignal) {
    const path = `${scratch}/${randomId()}.log`;
    this.path = path;
    this.#written = files.write(path, this.#content, { append: true, signal }).then(
      () => true,
      () => this.#content.destroy() && false,
    );
  }

  get isFull(): boolean {
    return this.#bytes >= MAX_LOG_BYTES;
  }

  add(bytes: Buffer): void {
    if (this.isFull || this.#content.destroyed) return;
    this.#content.write(bytes);
    this.#bytes += bytes.length;
    if (this.isFull) this.#content.write(`\n[No more is kept than ${formatSize(MAX_LOG_BYTES)}.]\n`);
  }

  /** Resolves to whether it could be written. */
  close(lastWords = ""): Promise<boolean> {
    if (!this.#content.destroyed) this.#content.end(lastWords);
    return this.#written;
  }
}

/** The first lines, within both limits. Only a line that is too long by itself is cut. */
function firstLines(bytes: Buffer, maxBytes: number, maxLines: number): string {
  const text = new StringDecoder().write(bytes.subarray(0, maxBytes));
  const lines = text.split("\n");
  return lines.length > 1 ? lines.slice(0, -1).slice(0, maxLines).join("\n") : text;
}

function lastLines(bytes: Buffer, maxBytes: number, maxLines: number): string {
  const text = bytes
    .subarray(-maxBytes)
    .toString()
    .replace(/^\ufffd{1,3}/, "");
  const lines = text.split("\n");
  return (bytes.length > maxBytes && lines[1] ? lines.slice(1) : lines).slice(-maxLines).join("\n");
}

export class LongOutput {
  readonly #place: Workplace;
  readonly #maxBytes: number;
  readonly #decode: (bytes?: Buffer) => string;
  /** All of it, until it proves too long. */
  readonly #head = new Gathered();
  #tail: Buffer = Buffer.alloc(0);
  #log: Log | undefined;
  #bytes = 0;
  #lines = 0;

  constructor({ place, mask, maxOutputBytes }: ToolContext) {
    this.#place = place;
    this.#maxBytes = maxOutputBytes;
    this.#decode = maskingDecoder(mask);
  }

  readonly add = (bytes?: Buffer): void => {
    const piece = Buffer.from(this.#decode(bytes));
    this.#bytes += piece.length;
    if (this.#log) {
      this.#log.add(piece);
      this.#tail = (piece.length >= this.#maxBytes ? piece : Buffer.concat([this.#tail, piece])).subarray(
        -this.#maxBytes,
      );
      return;
    }
    this.#head.add(piece);
    for (let at = piece.indexOf(NEWLINE); at >= 0; at = piece.indexOf(NEWLINE, at + 1)) this.#lines++;
    if (this.#bytes <= this.#maxBytes && this.#lines <= MAX_OUTPUT_LINES) return;
    this.#log = new Log(this.#place);
    this.#log.add(this.#head.bytes);
    this.#tail = this.#head.bytes;
  };

  async finish(): Promise<Outcome> {
    this.add();
    if (!this.#log) return { output: this.#head.bytes.toString() };
    const { path, isFull } = this.#log;
    const isKept = await this.#log.close();
    const [bytes, lines] = [this.#maxBytes - REMARK_BYTES, MAX_OUTPUT_LINES - REMARK_LINES];
    const share = (part: number) => [Math.floor(bytes * part), Math.floor(lines * part)] as const;
    const where = isKept ? `${isFull ? "Its start" : "All of it"} is in ${path}` : "The rest could not be kept";
    const remark = `[The middle is cut out of this output of ${formatSize(this.#bytes)}. ${where}]`;
    const parts = [
      firstLines(this.#head.bytes, ...share(HEAD_SHARE)),
      remark,
      lastLines(this.#tail, ...share(1 - HEAD_SHARE)),
    ];
    return { output: parts.join("\n"), truncated: true, ...(isKept && { artifact: path }) };
  }
}
