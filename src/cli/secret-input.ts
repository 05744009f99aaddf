// Reads what must be in no argument, and on no screen.
import { HoldfastError } from "../api/errors.ts";
import { invalid } from "../support/failures.ts";
import { formatSize } from "../support/sizes.ts";
import { decodeText } from "../support/text.ts";
import { standard } from "./report.ts";

const [INTERRUPT, END_OF_INPUT, ERASE_LINE] = ["\x03", "\x04", "\x15"];

function tooLong(maxBytes: number): HoldfastError {
  return new HoldfastError("limit_exceeded", `That is over ${formatSize(maxBytes)}. Check what was given on stdin.`);
}

async function typedUnseen(prompt: string, maxBytes: number): Promise<string> {
  const { stdin } = process;
  const typed: string[] = [];
  stdin.setRawMode(true);
  standard("stderr").write(`[holdfast] ${prompt}: `);
  try {
    for await (const text of stdin.setEncoding("utf8").iterator({ destroyOnReturn: false }) as AsyncIterable<string>) {
      // The rest of it would go to the shell.
      if (/[\r\n]./.test(text)) throw invalid("That is more than one line. Put it in a file, and give that on stdin.");
      for (const key of text) {
        if (key === INTERRUPT) throw invalid("Nothing was done.");
        if (key === "\r" || key === "\n" || key === END_OF_INPUT) return typed.join("");
        if (key === ERASE_LINE) typed.length = 0;
        else if (key === "\x7f" || key === "\b") typed.pop();
        else if (typed.push(key) > maxBytes) throw tooLong(maxBytes);
      }
    }
    throw invalid("The terminal has closed, so nothing was done.");
  } finally {
    stdin.setRawMode(false).pause();
    standard("stderr").write("\n");
  }
}

/** At a terminal it asks. Otherwise it is all of stdin, less what follows the line if that is one line. */
export async function readSecret(prompt: string, maxBytes: number): Promise<string> {
  if (process.stdin.isTTY) return typedUnseen(prompt, maxBytes);
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of process.stdin as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    if (bytes > maxBytes) throw tooLong(maxBytes);
    chunks.push(chunk);
  }
  try {
    return decodeText(Buffer.concat(chunks)).replace(/^([^\r\n]*)[\r\n]\s*$/, "$1");
  } catch {
    throw invalid("What was given on stdin is not text. Encode it first, as with base64.");
  }
}
