// Which boxes mount which volumes. Their records are all that says so.
import { HoldfastError } from "../../api/errors.ts";
import { quoted } from "../../support/text.ts";
import type { BoxRef } from "../backend.ts";
import type { HomeAccess } from "../home-access.ts";

const BOXES_NAMED = 10;

type Boxes = Pick<HomeAccess, "boxes">;

export function volumeMounts({ spec }: BoxRef): { volume: string; target: string }[] {
  return spec.mounts.filter((mount) => "volume" in mount);
}

/** The boxes' names, by the name of the volume. */
export async function usersByVolume(access: Boxes): Promise<Map<string, string[]>> {
  const users = new Map<string, string[]>();
  for (const box of await access.boxes()) {
    for (const volume of new Set(volumeMounts(box).map((mount) => mount.volume))) {
      const names = users.get(volume) ?? [];
      names.push(box.name);
      users.set(volume, names);
    }
  }
  return users;
}

export async function usersOf(access: Boxes, name: string): Promise<string[]> {
  return (await usersByVolume(access)).get(name) ?? [];
}

/** A box is recorded before it takes the volume's lock. So under that lock, one that is not seen here is yet to look. */
export async function checkUnused(access: Boxes, name: string, action: string): Promise<void> {
  const users = await usersOf(access, name);
  if (users.length === 0) return;
  const more = users.length > BOXES_NAMED ? ` and ${users.length - BOXES_NAMED} more` : "";
  const [boxes, them] = users.length > 1 ? ["the boxes", "them"] : ["the box", "it"];
  throw new HoldfastError(
    "in_use",
    `Cannot ${action}: it is in use by ${boxes} ${users.slice(0, BOXES_NAMED).map(quoted).join(", ")}${more}. ` +
      `Remove ${them} first, with \`holdfast rm\`.`,
  );
}
