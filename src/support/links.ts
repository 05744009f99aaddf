import { lstatSync, readlinkSync, realpathSync } from "node:fs";
import { posix } from "node:path";

// Linux's own limit.
export const MAX_LINK_HOPS = 40;

export type Hop = [link: string, target: string];

function linkTarget(path: string): string | undefined {
  try {
    return lstatSync(path).isSymbolicLink() ? readlinkSync(path) : undefined;
  } catch {
    return undefined; // whoever opens the path will be told why
  }
}

/** Where an absolute path really leads, and every link on the way. Null if the links go round in circles. */
export function trace(path: string): { real: string; hops: Hop[] } | null {
  const hops: Hop[] = [];
  const names = path.split("/");
  let real = "/";
  for (let name = names.shift(); name !== undefined; name = names.shift()) {
    const next = posix.join(real, name);
    const target = linkTarget(next);
    if (target === undefined) {
      real = next;
      continue;
    }
    if (hops.push([next, target]) > MAX_LINK_HOPS) return null;
    names.unshift(...target.split("/"));
    if (target.startsWith("/")) real = "/";
  }
  return { real, hops };
}

/** The path itself, if it leads nowhere. */
export function realPath(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return path;
  }
}
