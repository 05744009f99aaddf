// Makes a new box's volumes ready for it.
import { copyTree } from "../../keeper/trees/copy.ts";
import type { Tree } from "../../keeper/trees/model.ts";
import { withTree } from "../../keeper/trees/tree.ts";
import { quoted } from "../../support/text.ts";
import type { BoxRef } from "../backend.ts";
import type { HomeAccess } from "../home-access.ts";
import { idMapFor } from "../images/identity.ts";
import { holdsFiles, isEmpty, makeEmpty, openFiles, type Replacement, replaceFiles } from "./files.ts";
import { changing, writeRecord } from "./folders.ts";
import { hostKey, withOwners } from "./owners.ts";
import { volumeHome } from "./place.ts";
import { type Owner, readRecord, type VolumeRecord } from "./record.ts";
import { usersOf, volumeMounts } from "./users.ts";

interface Claim {
  access: HomeAccess;
  box: BoxRef;
  volume: string;
  target: string;
  folder: string;
  /** Null for a volume that is missing. */
  record: VolumeRecord | null;
}

function replacementFor({ access, box, record }: Claim): Replacement {
  const { ids } = access.driver.storageOf(box.id, box.spec);
  const user = { uid: box.spec.user.uid, gid: box.spec.user.gid };
  return { createdAt: record?.createdAt, size: record?.size ?? null, user, claimed: true, ids };
}

/** In this order, since a box that is gone by the time of asking may have written just before. */
async function isVacant({ access, volume, folder }: Claim, record: VolumeRecord): Promise<boolean> {
  return (await usersOf(access, volume)).length <= 1 && isEmpty(access, folder, record);
}

/** False if the image has nothing to give. */
async function fillFromImage(claim: Claim): Promise<boolean> {
  const { access, box, target, folder, record } = claim;
  if (!box.spec.image || box.spec.system) return false;
  const replacement = replacementFor(claim);
  const [keeper, lowers] = [await access.keeper(), await access.driver.layersOf(box.spec)];
  return withTree({ keeper, ids: replacement.ids, lowers }, async (image) => {
    if ((await image.stat(target, { follow: true }))?.type !== "folder") return false;
    const sync = await holdsFiles(image, target);
    if (record?.claimed && !(sync && (await isVacant(claim, record)))) return false;
    await replaceFiles(access, folder, replacement, (tree) => copyTree(image, target, tree, { sync }));
    return true;
  });
}

async function ownersIn(tree: Tree): Promise<Owner[]> {
  const owners = new Map<string, Owner>();
  for await (const { uid, gid } of tree.walk()) owners.set(`${uid}:${gid}`, { uid, gid });
  return [...owners.values()];
}

/** An archive comes with the ids of wherever it was made, which may mean nothing to the box. */
async function adoptImport(claim: Claim, record: VolumeRecord): Promise<void> {
  const { access, folder } = claim;
  const replacement = replacementFor(claim);
  const { user, ids } = replacement;
  const imported = idMapFor(access.driver, record.user);
  const files = await openFiles(access, folder, record);
  try {
    const owners = await ownersIn(files);
    const takesAll = user.uid !== 0 && owners.every(({ uid }) => uid !== user.uid);
    const wanted = ({ uid, gid }: Owner) => (takesAll ? user : { uid, gid });
    if (owners.every((owner) => hostKey(imported, owner) === hostKey(ids, wanted(owner)))) {
      return await writeRecord(folder, { ...record, user, claimed: true });
    }
    await replaceFiles(access, folder, replacement, (to) =>
      copyTree(withOwners(files, wanted), "", to, { sync: true }),
    );
  } finally {
    await files.close();
  }
}

async function makeReady(claim: Claim): Promise<void> {
  const { access, box, volume, folder, record } = claim;
  if (!record) await access.admitVolume?.(volume);
  if (record?.claimed && !box.spec.image) return;
  if (record && !(await isEmpty(access, folder, record))) {
    if (!record.claimed) await adoptImport(claim, record);
  } else if (!(await fillFromImage(claim)) && !record?.claimed) {
    await makeEmpty(access, folder, replacementFor(claim));
  }
}

/** The box's record must be stored already, which is what keeps its volumes from being removed from then on. */
export async function provideVolumes(own: HomeAccess, box: BoxRef): Promise<void> {
  for (const { volume, target } of volumeMounts(box)) {
    const access = { ...own, home: volumeHome(own.home, box.spec, volume) };
    await changing(access, { name: volume, action: `make the volume ${quoted(volume)} ready` }, (folder) =>
      makeReady({ access, box, volume, target, folder, record: readRecord(folder) }),
    );
  }
}
