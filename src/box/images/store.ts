// A home's store of images, and what a boot may need of it.
import { HoldfastError } from "../../api/errors.ts";
import { makeWhole } from "../../image/layers/draft.ts";
import { type Footing, readyStack } from "../../image/store/stack.ts";
import { ImageStore } from "../../image/store/store.ts";
import { unpackImage } from "../../image/store/unpack.ts";
import type { IdMap } from "../../keeper/id-map.ts";
import { copyTree } from "../../keeper/trees/copy.ts";
import { withTree } from "../../keeper/trees/tree.ts";
import { quoted } from "../../support/text.ts";
import { checkFreeDisk } from "../disk-floor.ts";
import type { HomeAccess } from "../home-access.ts";
import type { ImageUse } from "../spec.ts";

type Home = Pick<HomeAccess, "home" | "keeper">;

export function openStore({ home, keeper }: Home): ImageStore {
  return new ImageStore({ home, keeper, checkRoom: (action) => checkFreeDisk(home, action) });
}

/** Unpacks whatever of the image is not, and resolves to the layers of a box's root. */
export function makeStack(
  home: Home,
  { name, digest }: Pick<ImageUse, "name" | "digest">,
  footing: Footing,
): Promise<string[]> {
  const store = openStore(home);
  return store.withRoom(`unpack ${quoted(name)}`, undefined, (signal) =>
    store.using(signal, async () => {
      const record = store.catalog.record(digest);
      const stack = record && readyStack(store.home, await unpackImage(store, record, footing, { signal }), footing);
      if (stack) return stack;
      throw new HoldfastError(
        "not_found",
        `The image ${quoted(name)} is no longer here. Pull it by its digest, ${digest}.`,
      );
    }),
  );
}

/** `layers` are real paths, top first, and hide nothing of each other's. */
export async function copyLayers(
  keeper: string,
  ids: IdMap,
  layers: readonly string[],
  destination: string,
): Promise<void> {
  await makeWhole({ keeper, ids, destination }, async (copy) => {
    for (const folder of layers.toReversed()) {
      await withTree({ keeper, ids, place: { folder } }, (layer) => copyTree(layer, "", copy));
    }
  });
}
