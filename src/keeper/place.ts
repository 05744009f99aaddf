// Where some of a box's files are kept, for the keeper to open. keeper/base/disk.h is the twin.
import type { Writer } from "./wire.ts";

export interface Place {
  /** A real path on the host. With a `disk`, a path from the top of that. */
  folder: string;
  /** The image of a filesystem, which is what gives the files a size that they cannot outgrow. Only root can open one. */
  disk?: string | undefined;
}

export function placeIn({ folder, disk }: Place, path: string): Place {
  return { folder: `${folder}/${path}`, disk };
}

export function writePlace(writer: Writer, { folder, disk = "" }: Place): Writer {
  return writer.blob(disk).blob(folder);
}
