// Makes a folder that appears whole or not at all.
import { rename } from "node:fs/promises";
import { dirname, join } from "node:path";
import { removeTree } from "../../keeper/remove.ts";
import type { Tree, TreeOptions } from "../../keeper/trees/model.ts";
import { withTree } from "../../keeper/trees/tree.ts";
import { ignore } from "../../support/async.ts";
import { errorCode, explained } from "../../support/failures.ts";
import { syncPath } from "../../support/files.ts";
import { randomId } from "../../support/text.ts";

/** A kill leaves folders whose names begin so. They can be deleted once nothing is being unpacked beside them. */
export const DRAFT_PREFIX = ".new-";

export interface Drafting extends Pick<TreeOptions, "keeper" | "ids" | "lowers" | "allowance" | "signal"> {
  /** Absolute. If another process makes it first, that one's stays. */
  destination: string;
}

/** Returns false if something is there. */
async function publish(draft: string, destination: string): Promise<boolean> {
  try {
    await rename(draft, destination);
    await syncPath(dirname(destination));
    return true;
  } catch (error) {
    if (["ENOTEMPTY", "EEXIST"].includes(errorCode(error) ?? "")) return false;
    throw explained(`make ${destination}`, error);
  }
}

/** `fill` writes to an empty tree, or to an overlay of `lowers` whose upper becomes the folder. */
export async function makeWhole(options: Drafting, fill: (tree: Tree) => Promise<void>): Promise<void> {
  const { keeper, ids, lowers = [], allowance, signal, destination } = options;
  // Beside it, because a folder of another owner's can be renamed only within its parent.
  const draft = join(dirname(destination), DRAFT_PREFIX + randomId());
  const work = `${draft}-work`;
  const leftovers = new Set(lowers.length > 0 ? [draft, work] : [draft]);
  try {
    await withTree(
      { keeper, ids, place: { folder: draft }, create: true, lowers, work, allowance, signal },
      async (tree) => {
        await fill(tree);
        await tree.finish({ sync: true });
      },
    );
    if (await publish(draft, destination)) leftovers.delete(draft);
  } finally {
    await Promise.all([...leftovers].map((path) => removeTree(async () => keeper, path).catch(ignore)));
  }
}
