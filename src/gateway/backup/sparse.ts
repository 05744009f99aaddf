// A box can make a sparse file of any size for nothing, and a backup would be reading its zeros for days.
import { statfsSync } from "node:fs";
import type { PackOptions } from "../../image/layers/pack.ts";
import { shownPath } from "../../keeper/trees/paths.ts";
import { formatSize } from "../../support/sizes.ts";

// For honest holes, and filesystems that compress. It takes some seconds to read.
const SLACK_BYTES = 4 * 1024 ** 3;
const MOST_COMPRESSION = 4;

/**
 * Leaves out each file that would take a tree far past what it can really hold: its `size`, or else all that is on the
 * disk of `folder`. `onDropped` is told of the first.
 */
export function withinReason(folder: string, size: number | null, onDropped: (why: string) => void): PackOptions {
  const linked = new Set<bigint>();
  let [room, hasDropped] = [undefined as number | undefined, false];
  const usedBytes = () => {
    const { blocks, bfree, bsize } = statfsSync(folder);
    // A filesystem that does not count its blocks says that it has none.
    return blocks > 0 ? (blocks - bfree) * bsize : Infinity;
  };
  return {
    edit({ path, size: bytes, links, inode }) {
      if (linked.has(inode)) return undefined;
      room ??= MOST_COMPRESSION * (size ?? usedBytes()) + SLACK_BYTES;
      if (bytes <= room) {
        room -= bytes;
        if (links > 1 && bytes > 0) linked.add(inode);
        return undefined;
      }
      if (!hasDropped)
        onDropped(
          `It is saved without ${shownPath(path)}, a sparse file of ${formatSize(bytes)}, and any such others.`,
        );
      hasDropped = true;
      return "drop";
    },
  };
}
