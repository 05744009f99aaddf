// Undoes an archive's compression. Its first bytes say which that is, since media types are often wrong.
import { pipeline, Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { HoldfastError } from "../../api/errors.ts";
import { ignore } from "../../support/async.ts";
import { errorCode, errorMessage } from "../../support/failures.ts";
import { damaged } from "./format.ts";
import { Intake } from "./intake.ts";
import { unzstd } from "./zstd.ts";

export type Compression = "gzip" | "zstd" | "bzip2" | "xz" | "none";

/** What `compressionOf` needs to see. */
export const MAGIC_BYTES = 10;
// Each piece costs a trip to another thread.
const INFLATED_CHUNK_BYTES = 256 * 1024;

const MAGIC: [Compression, RegExp][] = [
  ["gzip", /^1f8b08/],
  // A frame, or one to be skipped.
  ["zstd", /^(28b52ffd|5.2a4d18)/],
  ["bzip2", /^425a683.314159265359/],
  ["xz", /^fd377a585a00/],
];

export function compressionOf(start: Buffer): Compression {
  const hex = start.toString("hex", 0, MAGIC_BYTES);
  return MAGIC.find(([, magic]) => magic.test(hex))?.[0] ?? "none";
}

async function* gunzip(source: AsyncIterable<Buffer>): AsyncGenerator<Buffer, void> {
  try {
    const compressed = Readable.from(source, { objectMode: false });
    yield* pipeline(compressed, createGunzip({ chunkSize: INFLATED_CHUNK_BYTES }), ignore);
  } catch (error) {
    if (!errorCode(error)?.startsWith("Z_")) throw error;
    throw damaged(`is damaged or cut short (gzip: ${errorMessage(error)})`, error);
  }
}

/** Takes gzip, zstd or neither, in any number of members or frames. Damage is `corrupt`. */
export async function* decompress(source: AsyncIterable<Buffer>): AsyncGenerator<Buffer, void> {
  const intake = new Intake(source);
  try {
    const start = await intake.take(MAGIC_BYTES);
    const whole = (async function* () {
      yield start;
      yield* intake.rest();
    })();
    const compression = compressionOf(start);
    if (compression === "gzip") yield* gunzip(whole);
    else if (compression === "zstd") yield* unzstd(whole);
    else if (compression === "none") yield* whole;
    else {
      const problem = `The archive is compressed with ${compression}, which Holdfast cannot read.`;
      throw new HoldfastError("unsupported", `${problem} Decompress it first, or use gzip or zstd.`);
    }
  } finally {
    // Not waited for: a read of the source may be under way, and that may be a pipe which never ends.
    intake.close().catch(ignore);
  }
}
