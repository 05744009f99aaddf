import { createReadStream } from "node:fs";
import { explained, invalid } from "../../../support/failures.ts";
import { quoted } from "../../../support/text.ts";
import { defineCommand } from "../../command.ts";
import { MAKING_FLAGS, makeVolume } from "./making.ts";

const CHUNK_BYTES = 1024 * 1024;

async function* bytesOf(file: string): AsyncGenerator<Buffer, void> {
  try {
    yield* file === "-" ? process.stdin : createReadStream(file, { highWaterMark: CHUNK_BYTES });
  } catch (error) {
    throw explained(`read ${file === "-" ? "stdin" : quoted(file)}`, error);
  }
}

export default defineCommand({
  summary: "Fill a new or empty volume from a tar archive: plain, gzip or zstd",
  usage: "VOLUME [FILE]",
  flags: MAKING_FLAGS,
  operands: [1, 2],
  run({ flags: { size, json }, operands: [name = "", file = "-"] }) {
    if (file === "-" && process.stdin.isTTY) throw invalid("Name an archive, or send one to stdin with < or |.");
    return makeVolume(json, (volumes) => volumes.import(name, bytesOf(file), { size }));
  },
});
