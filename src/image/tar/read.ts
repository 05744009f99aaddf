// Reads a tar archive as it streams by, or lists one that is in a file. A damaged one is `corrupt`.
import type { FileHandle } from "node:fs/promises";
import { damaged, paddingAfter, type TarHeader } from "./format.ts";
import { Intake } from "./intake.ts";
import { nextHeader } from "./parse.ts";

// Archives are padded to a tape's block, which is seldom over 10 KiB. Any amount of zeros would pass for padding.
const MAX_TRAILING_BYTES = 16 * 1024 * 1024;

export interface IndexedEntry extends TarHeader {
  /** Where its contents begin in the uncompressed archive. */
  offset: number;
}

export interface TarEntry extends IndexedEntry {
  /** Good until the next entry is asked for. It need not be read. */
  contents: AsyncIterable<Buffer>;
}

async function* bytesUntil(intake: Intake, end: number): AsyncGenerator<Buffer, void> {
  while (intake.position < end) {
    const piece = await intake.some(end - intake.position);
    if (piece.length === 0) throw damaged("is cut short");
    yield piece;
  }
}

/** `source` is uncompressed. It is read to its end, past the archive's, so that whatever checks it sees all of it. */
export async function* readTar(source: AsyncIterable<Buffer>): AsyncGenerator<TarEntry, void> {
  const intake = new Intake(source);
  const take = (count: number) => intake.take(count);
  try {
    for (let header = await nextHeader(take); header; header = await nextHeader(take)) {
      const offset = intake.position;
      const end = offset + header.size;
      yield { ...header, offset, contents: bytesUntil(intake, end) };
      if (intake.position < end) for await (const _ of bytesUntil(intake, end));
      await take(paddingAfter(header.size));
    }
    const limit = intake.position + MAX_TRAILING_BYTES;
    for await (const _ of intake.rest())
      if (intake.position > limit) throw damaged("goes on for over 16 MiB after its end");
  } finally {
    await intake.close();
  }
}

/** The entries of an uncompressed archive, at the cost of their headers alone. */
export async function* indexTar(file: FileHandle): AsyncGenerator<IndexedEntry, void> {
  const { size } = await file.stat();
  let position = 0;
  const take = async (count: number) => {
    const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(count), 0, count, position);
    position += bytesRead;
    return buffer.subarray(0, bytesRead);
  };
  for (let header = await nextHeader(take); header; header = await nextHeader(take)) {
    if (position + header.size > size) throw damaged("is cut short");
    yield { ...header, offset: position };
    position += header.size + paddingAfter(header.size);
  }
}
