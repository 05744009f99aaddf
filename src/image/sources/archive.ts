// A tar file, read in place. One that is compressed, or that comes down a pipe, is first written out.
import { type FileHandle, open } from "node:fs/promises";
import { posix } from "node:path";
import { invalid } from "../../support/failures.ts";
import { MAX_LINK_HOPS } from "../../support/links.ts";
import { formatSize } from "../../support/sizes.ts";
import { quoted } from "../../support/text.ts";
import { malformed, refusal } from "../manifest.ts";
import type { BlobStore } from "../store/blobs.ts";
import { compressionOf, decompress, MAGIC_BYTES } from "../tar/compression.ts";
import { indexTar } from "../tar/read.ts";
import { bytesOf, type Files, leadsOutside } from "./files.ts";

/** An image has four at most for each layer. */
const MAX_ENTRIES = 10_000;
/** An image's own are under 100, so a longer one is none of its business. */
const MAX_NAME_BYTES = 512;
/** Software shrinks to a third or so. An archive may inflate by this factor, and by the allowance on top. */
const MAX_INFLATION = 100;
const INFLATION_ALLOWANCE_BYTES = 1024 ** 3;

type Entry = { offset: number; size: number } | { link: string };

export async function openArchive(path: string, blobs: BlobStore, signal: AbortSignal): Promise<Files> {
  let file = await open(path);
  try {
    const stats = await file.stat();
    if (stats.isDirectory()) throw invalid(`${quoted(path)} is a folder. For an OCI layout, write oci:DIR.`);
    const start = stats.isFile() ? (await file.read(Buffer.alloc(MAGIC_BYTES), 0, MAGIC_BYTES, 0)).buffer : null;
    if (!start || compressionOf(start) !== "none") {
      const source = file;
      file = await blobs.scratch();
      await writeOut(source, file, signal).finally(() => source.close());
    }
    const entries = await entriesOf(file, signal);
    return {
      async find(name) {
        const entry = locate(entries, name);
        return (
          entry && { size: entry.size, read: (offset) => bytesOf(file, entry.offset + offset, entry.size - offset) }
        );
      },
      close: () => file.close(),
    };
  } catch (error) {
    await file.close();
    throw error;
  }
}

async function writeOut(source: FileHandle, copy: FileHandle, signal: AbortSignal): Promise<void> {
  let room = INFLATION_ALLOWANCE_BYTES;
  const counted = async function* () {
    for await (const chunk of bytesOf(source, null, Number.POSITIVE_INFINITY)) {
      room += chunk.length * MAX_INFLATION;
      yield chunk;
    }
  };
  for await (const chunk of decompress(counted())) {
    signal.throwIfAborted();
    room -= chunk.length;
    if (room < 0) {
      const limit = `${formatSize(INFLATION_ALLOWANCE_BYTES)} and ${MAX_INFLATION} times its size`;
      throw refusal("limit_exceeded", `inflates to more than ${limit}. If you trust it, decompress it first`);
    }
    await copy.appendFile(chunk);
  }
}

/** As tar takes it: from the archive's top, with or without a slash before it. */
function tidy(name: string): string {
  return posix.join(".", name).replace(/\/$/, "");
}

async function entriesOf(file: FileHandle, signal: AbortSignal): Promise<Map<string, Entry>> {
  const entries = new Map<string, Entry>();
  let count = 0;
  for await (const { path, type, target, offset, size } of indexTar(file)) {
    signal.throwIfAborted();
    if (++count > MAX_ENTRIES) {
      throw refusal(
        "limit_exceeded",
        `has more than ${MAX_ENTRIES} files. If it is a root filesystem, unpack it and write rootfs:DIR`,
      );
    }
    if (Math.max(path.length, target.length) > MAX_NAME_BYTES) continue;
    const [name, link] = [tidy(path.toString()), target.toString()];
    if (type === "file") entries.set(name, { offset, size });
    else if (type === "hardlink") entries.set(name, { link: tidy(link) });
    else if (type === "symlink")
      entries.set(name, { link: link.startsWith("/") ? link : `${posix.dirname(name)}/${link}` });
  }
  return entries;
}

/** `docker save` writes a layer that it has written before as a link to that one. */
function locate(entries: Map<string, Entry>, name: string): { offset: number; size: number } | null {
  let next = name;
  for (let hops = 0; hops <= MAX_LINK_HOPS; hops++) {
    if (/^(\/|\.\.(\/|$))/.test(posix.normalize(next))) throw leadsOutside(name);
    const entry = entries.get(tidy(next));
    if (!entry || !("link" in entry)) return entry ?? null;
    next = entry.link;
  }
  throw malformed(`its link ${quoted(name)} goes round in circles`);
}
