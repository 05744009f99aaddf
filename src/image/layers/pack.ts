// Makes a tar archive of a tree. The same files give the same bytes.
import { HoldfastError } from "../../api/errors.ts";
import { HardLinks } from "../../keeper/trees/copy.ts";
import type { Tree, TreeEntry } from "../../keeper/trees/model.ts";
import { shownPath } from "../../keeper/trees/paths.ts";
import { formatSize } from "../../support/sizes.ts";
import { type NewTarEntry, writeTar } from "../tar/write.ts";
import { tooLargeToPack, unpackLimits } from "./limits.ts";
import { folderAndName, OPAQUE_MARKER, WHITEOUT_PREFIX } from "./whiteouts.ts";

/** The largest file that an `edit` may read. */
export const MAX_EDITED_BYTES = 16 * 1024 * 1024;
const NOTHING = Buffer.alloc(0);

export interface Edits extends Partial<Pick<TreeEntry, "mode" | "uid" | "gid" | "mtimeNs" | "xattrs" | "opaque">> {
  /** For a file. It then is no hard link, and its other names keep the old contents. */
  contents?: Buffer;
}

type Verdict = Edits | "drop" | undefined;

export interface PackOptions {
  /** The tree is an overlay's upper, and the archive an OCI layer. Otherwise the overlay's marks are left out. */
  asLayer?: boolean | undefined;
  /**
   * Sees each entry first; `read` gives a file's contents. Dropping a folder drops what is in it, unless that is the
   * top.
   */
  edit?: ((entry: TreeEntry, read: () => Promise<Buffer>) => Verdict | Promise<Verdict>) | undefined;
  /** Is told of what the archive cannot hold: a socket or device, or in a layer a name that would be a whiteout. */
  onLeftOut?: ((path: Buffer, reason: "type" | "name") => void) | undefined;
}

async function wholeOf({ path, size, contents }: TreeEntry): Promise<Buffer> {
  if (size > MAX_EDITED_BYTES) {
    const problem = `${shownPath(path)} has to be rewritten, and is over ${formatSize(MAX_EDITED_BYTES)}.`;
    throw new HoldfastError("limit_exceeded", `${problem} Make it smaller, or delete it.`);
  }
  const pieces: Buffer[] = [];
  for await (const piece of contents ?? []) pieces.push(piece);
  return Buffer.concat(pieces);
}

function marker(path: string): NewTarEntry {
  const blank = { mode: 0, uid: 0, gid: 0, size: 0, mtimeNs: 0n, target: NOTHING, xattrs: [] };
  return { ...blank, type: "file", path: Buffer.from(path, "latin1") };
}

async function* entriesOf(tree: Tree, { asLayer, edit, onLeftOut }: PackOptions): AsyncGenerator<NewTarEntry, void> {
  const hardLinks = new HardLinks();
  let droppedFolder: string | undefined;
  for await (const found of tree.walk({ contents: true })) {
    const { path, type } = found;
    const [folder, name] = folderAndName(path);
    if (droppedFolder && folder.startsWith(droppedFolder)) continue;

    let whole: Promise<Buffer> | undefined;
    const edits = await edit?.(found, () => (whole ??= wholeOf(found)));
    const isMisread = asLayer && name.startsWith(WHITEOUT_PREFIX);
    if (edits === "drop" || isMisread || type === "other") {
      if (edits !== "drop") onLeftOut?.(path, isMisread ? "name" : "type");
      if (name) droppedFolder = `${folder}${name}/`;
      continue;
    }

    const entry = { ...found, ...edits };
    if (type === "whiteout") {
      if (asLayer) yield marker(folder + WHITEOUT_PREFIX + name);
    } else if (type === "folder") {
      const own = `${folder}${name || "."}/`;
      yield { ...entry, type, path: Buffer.from(own, "latin1") };
      // An overlay takes no notice of the mark on its top.
      if (asLayer && entry.opaque && name) yield marker(own + OPAQUE_MARKER);
    } else if (type === "file" && edits?.contents) {
      yield { ...entry, type, size: edits.contents.length };
    } else {
      const target = hardLinks.earlierName(found, path);
      // A link repeats its file's attributes, because Docker sets them again.
      if (target) yield { ...entry, type: "hardlink", target, size: 0, contents: undefined };
      else yield { ...entry, type, contents: (await whole) ?? found.contents };
    }
  }
}

/** A box can make a sparse file of any size for nothing, and a layer would hold all its zeros. */
async function* withinLimits(entries: AsyncIterable<NewTarEntry>): AsyncGenerator<NewTarEntry, void> {
  const limits = unpackLimits();
  let bytes = 0;
  for await (const entry of entries) {
    bytes += entry.size;
    if (bytes > limits.bytes) throw tooLargeToPack(limits, entry.path);
    yield entry;
  }
}

/** Uncompressed. The tree must stay open until the last piece has been taken. */
export function packTree(tree: Tree, options: PackOptions = {}): AsyncGenerator<Buffer, void> {
  const entries = entriesOf(tree, options);
  return writeTar(options.asLayer ? withinLimits(entries) : entries);
}
