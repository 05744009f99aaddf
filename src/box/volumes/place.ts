import { HoldfastError } from "../../api/errors.ts";
import type { Place } from "../../keeper/place.ts";
import { quoted } from "../../support/text.ts";
import type { BoxSpec } from "../spec.ts";
import { readRecord, type VolumeRecord, volumeFolder } from "./record.ts";

export function placeOf(folder: string, { files, size }: VolumeRecord): Place {
  return size === null ? { folder: `${folder}/${files}` } : { disk: `${folder}/${files}`, folder: "." };
}

export function volumeHome(home: string, { volumeHomes = {} }: BoxSpec, name: string): string {
  return (Object.hasOwn(volumeHomes, name) && volumeHomes[name]) || home;
}

/** What a box mounts. */
export function volumePlace(home: string, name: string): Place {
  const folder = volumeFolder(home, name);
  const record = readRecord(folder);
  if (record?.claimed) return placeOf(folder, record);
  throw new HoldfastError(
    "not_found",
    `Its volume ${quoted(name)} is not ready: the box's creation did not finish, or the volume was deleted by hand. ` +
      `Creating any box that mounts it makes it ready, as with \`holdfast run -v ${name}:/mnt -- true\`.`,
  );
}
