// `rootfs:DIR`: a plain folder as an image of one layer. It is copied, since an overlay's layers must never change.
import { realpathSync, statSync } from "node:fs";
import type { Tree, TreeEntry } from "../keeper/trees/model.ts";
import { withTree } from "../keeper/trees/tree.ts";
import { explained, invalid } from "../support/failures.ts";
import { isWithin } from "../support/paths.ts";
import { quoted } from "../support/text.ts";
import { addLayer, composeImage } from "./compose.ts";
import { fingerprintOf } from "./fingerprint.ts";
import { packTree } from "./layers/pack.ts";
import type { Image } from "./model.ts";
import type { LocalName } from "./reference.ts";
import type { ImageSource } from "./sources/source.ts";
import type { ImageStore } from "./store/store.ts";

function realFolder(home: string, { path }: LocalName): string {
  let folder: string;
  try {
    folder = realpathSync.native(path);
  } catch (error) {
    throw explained(`make an image of ${quoted(path)}`, error);
  }
  if (!statSync(folder).isDirectory()) {
    throw invalid(`${quoted(path)} is not a folder. For a file, use oci-archive: or docker-archive:.`);
  }
  if (!isWithin(home, folder) && !isWithin(folder, home)) return folder;
  throw invalid(
    `Cannot make an image of ${quoted(path)}: it overlaps HOLDFAST_HOME, which no box may see. Keep the two apart.`,
  );
}

async function imageOf({ blobs }: ImageStore, tree: Tree, folder: string): Promise<Image> {
  // Whoever owns a root filesystem stands for its root: an ordinary user can give its files to nobody else.
  const owner = statSync(folder);
  const edit = ({ uid, gid }: TreeEntry) => ({ uid: uid === owner.uid ? 0 : uid, gid: gid === owner.gid ? 0 : gid });
  const layer = await addLayer(blobs, packTree(tree, { edit }), false);
  const how = { parent: null, layers: [layer], settings: () => ({}), createdAt: null, madeBy: "holdfast pull rootfs:" };
  return composeImage(blobs, how);
}

/** A folder that has not changed since it was last read is only listed. */
export async function openFolder(
  store: ImageStore,
  name: LocalName,
  signal: AbortSignal,
): Promise<ImageSource & { stamp: string }> {
  const folder = realFolder(store.home, name);
  return withTree(
    { keeper: await store.keeper(), ids: { scheme: "host" }, place: { folder }, signal },
    async (tree) => {
      const [stamp, before] = [await fingerprintOf(tree), store.catalog.naming(name)];
      const known = before?.stamp === stamp ? store.catalog.record(before.digest)?.image : undefined;
      const image = known?.layers.every(({ digest }) => store.blobs.has(digest))
        ? known
        : await imageOf(store, tree, folder);
      const done = async () => {};
      return { image, stamp, indexDigest: null, names: [], fetch: done, close: done };
    },
  );
}
