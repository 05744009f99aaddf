// Puts the owner's model into a request. Parsing a body of a million keys would hold the event loop for seconds, so
// this only finds where the outermost object's members begin and end. The rest is for the server to check.
import { Refusal } from "./refusal.ts";

const [QUOTE, BACKSLASH, COMMA] = Buffer.from('"\\,');
const OPENERS = new Set(Buffer.from("{["));
const CLOSERS = new Set(Buffer.from("}]"));
// With its quotes, and every letter escaped.
const LONGEST_SPELLING_BYTES = 32;

function notAnObject(): Refusal {
  return new Refusal("invalid_request", "The body must be a JSON object", 400);
}

/** Servers written in Go read a key in any case. */
function namesModel(key: Buffer): boolean {
  if (key.length > LONGEST_SPELLING_BYTES) return false;
  const text = key.toString("latin1").replace(/\\u00(..)/g, (_, hex: string) => Buffer.from(hex, "hex").toString());
  return text.toLowerCase() === '"model"';
}

/** Just past the string that begins at `start`. */
function endOfString(body: Buffer, start: number): number {
  let at = start + 1;
  while (at < body.length && body[at] !== QUOTE) at += body[at] === BACKSLASH ? 2 : 1;
  return at + 1;
}

export function withModel(body: Buffer, model: string): Buffer {
  const open = body.indexOf("{");
  if (open < 0 || body.toString("latin1", 0, open).trim() !== "") throw notAnObject();
  const result = Buffer.concat([Buffer.from(`{"model":${JSON.stringify(model)}`), body]);
  let length = result.length - body.length;
  let [depth, memberStart] = [1, open + 1];
  let isKept: boolean | undefined;
  for (let at = memberStart; at < body.length; at++) {
    const byte = body[at] as number;
    if (byte === QUOTE) {
      const end = endOfString(body, at);
      isKept ??= !namesModel(body.subarray(at, end));
      at = end - 1;
    } else if (OPENERS.has(byte)) {
      depth++;
    } else if ((CLOSERS.has(byte) && --depth === 0) || (byte === COMMA && depth === 1)) {
      if (isKept) length += result.write(",", length) + body.copy(result, length + 1, memberStart, at);
      [memberStart, isKept] = [at + 1, undefined];
      if (depth > 0) continue;
      if (body.toString("latin1", at).trim() !== "}") break;
      return result.subarray(0, length + result.write("}", length));
    }
  }
  throw notAnObject();
}
