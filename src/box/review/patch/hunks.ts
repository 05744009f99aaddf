// The two ways in which a patch gives a file's contents. Text here has a character for each byte.
import { Readable } from "node:stream";
import { createDeflate, deflateSync } from "node:zlib";
import type { Span } from "./lines.ts";

const CONTEXT_LINES = 3;
const BASE_85 = Buffer.from("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~");
const BYTES_A_LINE = 52;
// Up to here, a stream costs more than it saves.
const DEFLATED_AT_ONCE_BYTES = 1024 * 1024;

function range(start: number, end: number): string {
  return end - start === 1 ? `${end}` : `${end > start ? start + 1 : start},${end - start}`;
}

function marked(mark: string, lines: string[], start: number, end: number): string {
  const text = end > start ? mark + lines.slice(start, end).join(mark) : "";
  return text === "" || text.endsWith("\n") ? text : `${text}\n\\ No newline at end of file\n`;
}

export function* textHunks(before: string[], after: string[], spans: Span[]): Generator<string> {
  let [body, oldStart, newStart, done] = ["", 0, 0, 0];
  for (const [index, [x, xEnd, y, yEnd]] of spans.entries()) {
    if (body === "") {
      done = oldStart = Math.max(0, x - CONTEXT_LINES);
      newStart = y - (x - oldStart);
    }
    body += marked(" ", before, done, x) + marked("-", before, x, xEnd) + marked("+", after, y, yEnd);
    done = xEnd;
    if ((spans[index + 1]?.[0] ?? Number.POSITIVE_INFINITY) - done <= 2 * CONTEXT_LINES) continue;
    const oldEnd = Math.min(before.length, done + CONTEXT_LINES);
    yield `@@ -${range(oldStart, oldEnd)} +${range(newStart, yEnd + oldEnd - done)} @@\n`;
    yield body + marked(" ", before, done, oldEnd);
    body = "";
  }
}

/** Each line starts with a letter for how many bytes it holds. */
function encoded(bytes: Buffer): string {
  const padded = Buffer.concat([bytes], Math.ceil(bytes.length / 4) * 4);
  const text = Buffer.alloc((padded.length / 4) * 5 + 2 * Math.ceil(bytes.length / BYTES_A_LINE), "\n");
  for (let [from, to] = [0, 0]; from < bytes.length; to++) {
    const count = Math.min(BYTES_A_LINE, bytes.length - from);
    text[to++] = BASE_85[9 + count] ?? 0;
    for (const end = from + count; from < end; from += 4, to += 5) {
      for (let digit = 4, rest = padded.readUInt32BE(from); digit >= 0; digit--, rest = Math.floor(rest / 85)) {
        text[to + digit] = BASE_85[rest % 85] ?? 0;
      }
    }
  }
  return text.toString("latin1");
}

export async function* binaryHunk(size: number, chunks: Iterable<Buffer>): AsyncGenerator<string> {
  yield `literal ${size}\n`;
  const deflated =
    size <= DEFLATED_AT_ONCE_BYTES
      ? [deflateSync(Buffer.concat([...chunks]))]
      : Readable.from(chunks, { objectMode: false }).compose(createDeflate({ chunkSize: 256 * 1024 }));
  let rest = Buffer.alloc(0);
  for await (const chunk of deflated) {
    const bytes = Buffer.concat([rest, chunk]);
    rest = bytes.subarray(bytes.length - (bytes.length % BYTES_A_LINE));
    yield encoded(bytes.subarray(0, bytes.length - rest.length));
  }
  yield `${encoded(rest)}\n`;
}
