// Decides every mount of a box, in order.
import { statSync } from "node:fs";
import type { RootFilesystem } from "../../../image/system/system.ts";
import type { Place } from "../../../keeper/place.ts";
import { explained } from "../../../support/failures.ts";
import { isWithin, outermost } from "../../../support/paths.ts";
import { quoted } from "../../../support/text.ts";
import type { BoxSpec } from "../../spec.ts";
import { volumePlace } from "../../volumes/place.ts";
import { mountIdMap } from "./ids.ts";

const Flag = { readOnly: 1, optional: 2, mask: 4, pin: 8 };

const NOWHERE: Place = { folder: "" };

export interface PlannedMount {
  source: Place;
  target: string;
  flags: number;
  /** The earlier mount that the target is found from, with no link followed. */
  holder?: PlannedMount;
  /** For review: the folder, among the box's files, that takes what it writes. */
  changes?: string;
  maps?: [uids: string, gids: string];
}

function idMapsFor(source: string, { user }: BoxSpec): [string, string] {
  try {
    const owner = statSync(source);
    return [mountIdMap(owner.uid, user.uid), mountIdMap(owner.gid, user.gid)];
  } catch (error) {
    throw explained(`mount ${quoted(source)}`, error);
  }
}

function depthOf({ target }: { target: string }): number {
  return target.split("/").length;
}

function holderOf(path: string, mounts: readonly PlannedMount[]): PlannedMount | undefined {
  return mounts.findLast(({ target }) => target !== path && isWithin(path, target));
}

/** The folders strictly between the two, outermost first. */
function between(outer: string, inner: string): string[] {
  const names = inner.split("/");
  return names.map((_, count) => names.slice(0, count).join("/")).filter((path) => path.length > outer.length);
}

/**
 * What a mount brings with it. Masks hide the `hidden` host paths that are in it. Pins keep the box from renaming
 * the way to a mask or to a read-only mount, and putting files of its own where the host will look for those.
 */
function guardsOf(holder: PlannedMount, hidden: readonly string[], fromUser: readonly PlannedMount[]): PlannedMount[] {
  const { target, flags } = holder;
  const source = holder.source.folder;
  const masked = outermost(hidden.filter((path) => !holder.source.disk && isWithin(path, source))).map(
    (path) => target + (source === "/" ? path : path.slice(source.length)),
  );
  const toReadOnly = fromUser
    .filter((other) => other.flags & Flag.readOnly && isWithin(other.target, target))
    .flatMap((other) => between(target, other.target))
    .filter((path) => holderOf(`${path}/`, fromUser) === holder && !masked.some((mask) => isWithin(path, mask)));
  const pinned =
    flags & Flag.readOnly ? [] : new Set([...masked.flatMap((path) => between(target, path)), ...toReadOnly]);
  // A mask that is to hold a mount needs room for the mount point.
  const maskFlags = (path: string) =>
    Flag.mask | (fromUser.some((other) => isWithin(other.target, path)) ? 0 : Flag.readOnly);
  return [
    ...[...pinned].map((path) => ({ source: NOWHERE, target: path, flags: Flag.pin, holder })),
    ...masked.map((path) => ({ source: NOWHERE, target: path, flags: maskFlags(path), holder })),
  ];
}

export function reviewFolder(index: number): string {
  return `review-${index}`;
}

export function planMounts(home: string, spec: BoxSpec, root: RootFilesystem, shifted: boolean): PlannedMount[] {
  const fromImage = root.shown
    .filter((path) => !isWithin(path, home) && !spec.mounts.some(({ target }) => isWithin(path, target)))
    .map((path) => ({ source: { folder: path }, target: path, flags: Flag.readOnly | Flag.optional }));
  const fromUser: PlannedMount[] = [];
  for (const mount of spec.mounts.toSorted((a, b) => depthOf(a) - depthOf(b))) {
    const { target, mode } = mount;
    fromUser.push({
      source: "volume" in mount ? volumePlace(home, mount.volume) : { folder: mount.source },
      target,
      flags: mode === "ro" ? Flag.readOnly : 0,
      holder: holderOf(target, fromUser),
      changes: mode === "review" ? reviewFolder(spec.mounts.indexOf(mount)) : undefined,
      // A volume's files have the box's ids already.
      maps: shifted && "source" in mount ? idMapsFor(mount.source, spec) : undefined,
    });
  }
  // Whoever can reach the home can talk to every keeper in it, and read every box's environment.
  return [
    ...fromImage.flatMap((mount) => [mount, ...guardsOf(mount, [home, ...root.hidden], fromUser)]),
    ...fromUser.flatMap((mount) => [mount, ...guardsOf(mount, [home], fromUser)]),
  ];
}
