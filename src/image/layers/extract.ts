// Writes a layer's archive into a tree, entry by entry and with the result that umoci has.
import { spentAllowance } from "../../keeper/trees/failures.ts";
import type { Tree } from "../../keeper/trees/model.ts";
import { plainPath, shownPath } from "../../keeper/trees/paths.ts";
import { errorCode, errorMessage, invalid } from "../../support/failures.ts";
import { decompress } from "../tar/compression.ts";
import { readTar, type TarEntry } from "../tar/read.ts";
import { tooLarge, tooManyEntries, type UnpackLimits } from "./limits.ts";
import { folderAndName, OPAQUE_MARKER, WHITEOUT_PREFIX } from "./whiteouts.ts";

const UNPACKING = { unpacking: true };
// A full /dev has a few thousand. Past this, a hard link to one fails as a link to nothing does.
const MAX_DEVICES_KNOWN = 10_000;

export interface Extraction {
  /** They should be the tree's `allowance` too, for what only the keeper can count. */
  limits: UnpackLimits;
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
  const { limits } = how;
  const devices = new Set<string>();
  let entries = 0;
  try {
    for await (const entry of readTar(metered(decompress(archive), how))) {
      if (++entries > limits.entries) throw tooManyEntries(limits);
      if (entry.offset + entry.size > limits.bytes) throw tooLarge(limits);
      const path = plainPath(entry.path);
      const [folder, name] = folderAndName(path);
      await (name.startsWith(WHITEOUT_PREFIX) ? whiteOut(tree, folder, name) : place(tree, entry, path, devices));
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
