// What the operations on commands and files mean, for any box. A gateway and `holdfast mcp` both answer with these.
import type { Input, Output } from "../api/operations/all.ts";
import type { Process, StreamName } from "../api/types.ts";
import type { Box } from "../box/box.ts";
import { ignore } from "../support/async.ts";
import { snakeKeys } from "../support/casing.ts";
import { invalid } from "../support/failures.ts";
import { quoted } from "../support/text.ts";

const LONGEST_CHARACTER_BYTES = 4;

/** As much as ends with a whole character, unless that is nothing at all. */
function wholeCharacters(bytes: Buffer): Buffer {
  for (let back = 1; back < Math.min(LONGEST_CHARACTER_BYTES, bytes.length); back++) {
    const byte = bytes[bytes.length - back] ?? 0;
    if (byte >= 0xc0) return back < Math.clz32(~byte << 24) ? bytes.subarray(0, -back) : bytes;
    if (byte < 0x80) break;
  }
  return bytes;
}

async function readFrom(process: Process, name: StreamName, offset: number, maxBytes: number) {
  const kept = Buffer.concat(await process[name].toArray());
  const start = Math.max(offset, process.dropped[name]);
  const bytes = wholeCharacters(kept.subarray(start - process.dropped[name]).subarray(0, maxBytes));
  return { text: bytes.toString(), next: start + bytes.length, missed: start - offset };
}

function decoded(content: string, encoding: "utf8" | "base64"): Buffer {
  // Node would pass over what is not base64, and write the rest.
  if (encoding === "base64" && /[^\w+/=\s-]/.test(content))
    throw invalid('content is not base64. For text, use "utf8".');
  return Buffer.from(content, encoding);
}

/** These two serve for a host too. */
export const WORK_ON_FILES: {
  [Name in "files.read" | "files.list"]: (
    machine: Pick<Box, "files">,
    input: Omit<Input<Name>, "sandbox">,
    signal?: AbortSignal,
  ) => Promise<Output<Name>>;
} = {
  async "files.read"({ files }, { path, encoding, offset, max_bytes }, signal) {
    const chunks: Buffer[] = [];
    let position = 0;
    for await (const chunk of files.createReadStream(path, { signal }) as AsyncIterable<Buffer>) {
      if (position + chunk.length > offset) chunks.push(chunk.subarray(Math.max(0, offset - position)));
      position += chunk.length;
      if (position > offset + max_bytes) break;
    }
    const hasMore = position > offset + max_bytes;
    const wanted = Buffer.concat(chunks).subarray(0, max_bytes);
    const bytes = hasMore && encoding === "utf8" ? wholeCharacters(wanted) : wanted;
    const content = bytes.toString(encoding);
    if (encoding === "utf8" && !Buffer.from(content).equals(bytes)) {
      throw invalid(`That part of ${quoted(path)} is not UTF-8. Read it with the encoding "base64".`);
    }
    return { content, next_offset: hasMore ? offset + bytes.length : null };
  },
  async "files.list"({ files }, { path, offset, limit }, signal) {
    const all = await files.list(path, { signal });
    return {
      items: all.slice(offset, offset + limit).map(snakeKeys),
      next_offset: all.length > offset + limit ? offset + limit : null,
    };
  },
};

export const WORK_ON_BOX: {
  [Name in WorkName]: (box: Box, input: Input<Name>, signal?: AbortSignal) => Promise<Output<Name>>;
} = {
  ...WORK_ON_FILES,
  async "commands.run"(box, { command, cwd, env, user, input, timeout_ms, max_output_bytes }, signal) {
    const options = { cwd, env, user, input, signal, timeoutMs: timeout_ms, maxOutputBytes: max_output_bytes };
    return snakeKeys(await box.run(command, options));
  },
  async "commands.start"(box, { command, cwd, env, user, timeout_ms }, signal) {
    return { process: await box.launch(command, { cwd, env, user, signal, timeoutMs: timeout_ms }) };
  },
  "commands.list": async (box) => ({ items: await box.processes() }),
  async "commands.output"(box, { process: id, stdout_offset, stderr_offset, max_bytes }, signal) {
    const process = await box.outputOf(id, { signal });
    const [stdout, stderr] = await Promise.all([
      readFrom(process, "stdout", stdout_offset, max_bytes),
      readFrom(process, "stderr", stderr_offset, max_bytes),
    ]);
    const exit = await process.wait().catch(ignore);
    return {
      stdout: stdout.text,
      stderr: stderr.text,
      stdout_offset: stdout.next,
      stderr_offset: stderr.next,
      missed_bytes: stdout.missed + stderr.missed,
      exit: exit ? snakeKeys(exit) : null,
    };
  },
  async "commands.signal"(box, { process: id, signal: name }, signal) {
    const process = await box.outputOf(id, { signal, follow: true });
    await process.kill(name).finally(() => process.detach());
    return {};
  },
  async "files.write"(box, { path, content, encoding, mode, append }, signal) {
    await box.files.write(path, decoded(content, encoding), { mode, append, signal });
    return {};
  },
  async "files.move"(box, { path, to }, signal) {
    await box.files.rename(path, to, { signal });
    return {};
  },
  async "files.remove"(box, { path, recursive }, signal) {
    await box.files.remove(path, { recursive, signal });
    return {};
  },
};

export type WorkName =
  | `commands.${"run" | "start" | "list" | "output" | "signal"}`
  | `files.${"read" | "write" | "list" | "move" | "remove"}`;
