// Tells HTTP/1 from other protocols by a stream's first line. It only keeps a copy, so nothing waits for the answer.

import { Gathered } from "../../support/gathered.ts";
import { MAX_HEAD_BYTES } from "../http/headers.ts";

const LINE_FEED = 0x0a;
const SPACE = 0x20;
const TAB = 0x09;
const CARRIAGE_RETURN = 0x0d;
/** Of a line that is too long to keep: enough for its version. */
const TAIL_BYTES = 64;
/** Stands for what was left out of such a line. No parser takes it, so none takes the rest for the whole. */
const GAP = Buffer.of(0);

// Far looser than Node's parser: what only a lenient server would take must reach the parser, and fail there.
const METHOD = /^[\w!#$%&'*+.^`|~-]+(?:\s|$)/;
const VERSION = /\sHTTP\/\d\S*\s*$/i;
const HTTP_2_PREFACE = "PRI * HTTP/2.0\r\n";

export class FirstLine {
  readonly #start = new Gathered();
  #tail: Buffer = Buffer.alloc(0);

  /** For HTTP/1, all that has come so far, to be parsed. */
  read(chunk: Buffer): Buffer | "undecided" | "other" {
    const begin = this.#start.length > 0 ? 0 : chunk.findIndex((byte) => !isBlank(byte));
    if (begin < 0) return "undecided";
    const lineFeed = chunk.indexOf(LINE_FEED, begin);
    const end = lineFeed < 0 ? chunk.length : lineFeed + 1;
    this.#keep(chunk.subarray(begin, end));
    if (lineFeed < 0) return METHOD.test(this.#start.bytes.toString("latin1", 0, 1)) ? "undecided" : "other";
    const line = this.end();
    return line === "other" ? line : Buffer.concat([line, chunk.subarray(end)]);
  }

  /** Takes what there is for the whole line, as some servers do when the stream ends. */
  end(): Buffer | "other" {
    const start = this.#start.bytes;
    const line = this.#tail.length > 0 ? Buffer.concat([start, GAP, this.#tail]) : start;
    const text = line.toString("latin1");
    return METHOD.test(start.toString("latin1")) && VERSION.test(text) && text !== HTTP_2_PREFACE ? line : "other";
  }

  #keep(piece: Buffer): void {
    const room = MAX_HEAD_BYTES - this.#start.length;
    this.#start.add(piece.subarray(0, room));
    if (piece.length <= room) return;
    const before = this.#tail.length > 0 ? this.#tail : this.#start.bytes.subarray(-TAIL_BYTES);
    this.#tail = Buffer.concat([before, piece.subarray(room).subarray(-TAIL_BYTES)]).subarray(-TAIL_BYTES);
  }
}

function isBlank(byte: number): boolean {
  return byte === SPACE || (byte >= TAB && byte <= CARRIAGE_RETURN);
}
