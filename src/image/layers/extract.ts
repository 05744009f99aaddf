// Writes a tar archive into a tree, entry by entry and with the result that umoci has.
import { HoldfastError } from "../../api/errors.ts";
import { spentAllowance } from "../../keeper/trees/failures.ts";
import type { Tree, TreeOptions } from "../../keeper/trees/model.ts";
import { plainPath, shownPath } from "../../keeper/trees/paths.ts";
import { withTree } from "../../keeper/trees/tree.ts";
import { abortable } from "../../support/async.ts";
import { errorCode, errorMessage, invalid } from "../../support/failures.ts";
import { formatSize } from "../../support/sizes.ts";
import { decompress } from "../tar/compression.ts";
import { readTar, type TarEntry } from "../tar/read.ts";
import { tooLarge, tooManyEntries, type UnpackLimits, unpackLimits } from "./limits.ts";
import { folderAndName, OPAQUE_MARKER, WHITEOUT_PREFIX } from "./whiteouts.ts";

const UNPACKING = { unpacking: true };
// A full /dev has a few thousand. Past this, a hard link to one fails as a link to nothing does.
const MAX_DEVICES_KNOWN = 10_000;

export interface Extraction {
  /** Whether whiteouts count. */
  isLayer: boolean;
  /** They should be the tree's `allowance` too, for what only the keeper can count. */
  limits: UnpackLimits;
  /** For the files' contents together. */
  maxBytes?: number | undefined;
  /** Sees every byte of the archive. */
  onChunk?: ((chunk: Buffer) => void) | undefined;
}

function whiteOut(tree: Tree, folder: string, name: string): Promise<void> {
  const pathTo = (last: string) => Buffer.from(folder + last, "latin1");
  if (name === OPAQUE_MARKER) return tree.removeOlder(pathTo(""), { ...UNPACKING, within: true });
  const hidden = name.slice(WHITEOUT_PREFIX.length);
  if (!["", ".", ".."].includes(hidden)) return tree.removeOlder(pathTo(hidden), UNPACKING);
  throw invalid(`The archive's whiteout ${shownPath(pathTo(name))} names no file. Build the image again.`);
}

/** A box cannot use a device, so one only takes away what was in its place. So does a hard link to one. */
function place(tree: Tree, entry: TarEntry, path: Buffer, devices: Set<string>): Promise<void> {
  const { type } = entry;
  if (type === "device" || (type === "hardlink" && devices.has(plainPath(entry.target).toString("latin1")))) {
    if (devices.size < MAX_DEVICES_KNOWN) devices.add(path.toString("latin1"));
    return tree.remove(path, UNPACKING);
  }
  if (devices.size > 0) devices.delete(path.toString("latin1"));
  return tree.write({ ...entry, type, path }, UNPACKING);
}

async function* metered(tar: AsyncIterable<Buffer>, { limits, onChunk }: Extraction): AsyncGenerator<Buffer, void> {
  let bytes = 0;
  for await (const chunk of tar) {
    bytes += chunk.length;
    if (bytes > limits.bytes) throw tooLarge(limits);
    onChunk?.(chunk);
    yield chunk;
  }
}

/** `archive` may be compressed. It finishes the tree, but does not sync it. */
export async function extract(tree: Tree, archive: AsyncIterable<Buffer>, how: Extraction): Promise<void> {
  const { isLayer, limits, maxBytes = Infinity } = how;
  const devices = new Set<string>();
  let [entries, bytes] = [0, 0];
  try {
    for await (const entry of readTar(metered(decompress(archive), how))) {
      if (++entries > limits.entries) throw tooManyEntries(limits);
      if (entry.offset + entry.size > limits.bytes) throw tooLarge(limits);
      bytes += entry.size;
      if (bytes > maxBytes) {
        const problem = `The archive's files come to over the ${formatSize(maxBytes)} that there is room for.`;
        throw new HoldfastError("limit_exceeded", `${problem} Give them a larger size.`);
      }
      const path = plainPath(entry.path);
      const [folder, name] = folderAndName(path);
      await (isLayer && name.startsWith(WHITEOUT_PREFIX)
        ? whiteOut(tree, folder, name)
        : place(tree, entry, path, devices));
    }
    await tree.finish();
  } catch (error) {
    const spent = spentAllowance(error);
    if (spent) throw spent === "bytes" ? tooLarge(limits) : tooManyEntries(limits);
    // It is a link's target that is missing, and not what the caller named.
    if (errorCode(error) === "not_found")
      throw invalid(`${errorMessage(error)} The archive links to what it does not hold.`);
    throw error;
  }
}

export interface ArchiveUnpacking extends Omit<TreeOptions, "allowance"> {
  /** Tar, which may be compressed with gzip or zstd. */
  archive: AsyncIterable<Buffer>;
  /** For its files' contents together. */
  maxBytes?: number | undefined;
}

/** Unpacks an archive that is no layer into a tree, and syncs that. After a failure, some of it may be there. */
export async function unpackArchive({ archive, maxBytes, ...options }: ArchiveUnpacking): Promise<void> {
  const limits = unpackLimits();
  await withTree({ ...options, allowance: limits }, async (tree) => {
    // The archive may be a pipe that has gone quiet.
    await abortable(extract(tree, archive, { isLayer: false, limits, maxBytes }), options.signal);
    await tree.finish({ sync: true });
  });
}
