// What a new box needs besides its record. Most boxes need none of it, and load none of its code.
import type { BoxRef } from "./backend.ts";
import { loadReviewing, loadStoring } from "./bundles/load.ts";
import type { HomeAccess } from "./home-access.ts";
import { isUnderReview } from "./spec.ts";

/** A fork takes over the reviews of its `origin`, and begins none. */
export async function provide(access: HomeAccess, box: BoxRef, origin?: BoxRef): Promise<void> {
  const { limits, mounts } = box.spec;
  // So that a start never has to unpack, and what cannot be unpacked is refused now.
  if (box.spec.image) await access.driver.layersOf(box.spec);
  const { disk } = access.driver.storageOf(box.id, box.spec).files;
  if (disk && limits.disk) await (await loadStoring()).makeDisk(access, disk, limits.disk);
  if (mounts.some((mount) => "volume" in mount)) await (await loadStoring()).provideVolumes(access, box);
  if (!isUnderReview(box.spec)) return;
  const { beginReviews, copyReviews } = await loadReviewing();
  await (origin ? copyReviews(access, origin, box) : beginReviews(access, box));
}
