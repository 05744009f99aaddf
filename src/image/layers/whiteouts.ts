// The names by which an OCI layer deletes from those under it.

export const WHITEOUT_PREFIX = ".wh.";
/** Hides all that the layers below have in its folder. */
export const OPAQUE_MARKER = ".wh..wh..opq";

/** In Latin-1, which keeps every byte. The folder ends in its slash, or is empty. */
export function folderAndName(path: Buffer): [folder: string, name: string] {
  const text = path.toString("latin1");
  const start = text.lastIndexOf("/") + 1;
  return [text.slice(0, start), text.slice(start)];
}
