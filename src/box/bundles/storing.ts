// What makes volumes and disks.
import type { Volumes } from "../../api/volumes.ts";
import type { BoxRef } from "../backend.ts";
import { notYet } from "../check.ts";
import type { HomeAccess } from "../home-access.ts";

export function openVolumes(_access: HomeAccess): Volumes {
  return notYet(null, "volumes");
}

export async function provideVolumes(_access: HomeAccess, _box: BoxRef): Promise<void> {
  notYet(null, "volumes");
}

export async function makeDisk(_access: HomeAccess, _path: string, _bytes: number): Promise<void> {
  notYet(null, "disk");
}
