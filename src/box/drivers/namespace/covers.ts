// What is laid over parts of a mount: masks that hide, pins that make read-only, and pins on the way to either. Those
// keep the box from renaming a folder, and putting files of its own where the host will look.
import { isWithin } from "../../../support/paths.ts";
import type { Guard } from "../../guards/guard.ts";
import { depthOf, holderOf, MountFlag, NOWHERE, type PlannedMount } from "./planned-mount.ts";

/** The folders strictly between the two, outermost first. */
function between(outer: string, inner: string): string[] {
  const names = inner.split("/");
  return names.map((_, count) => names.slice(0, count).join("/")).filter((path) => path.length > outer.length);
}

function standInOf({ standIn }: Guard): Pick<PlannedMount, "flags" | "text"> {
  if (!standIn) return { flags: 0 };
  return standIn === "folder" ? { flags: MountFlag.folderNeeded } : { flags: MountFlag.fileNeeded, text: standIn.text };
}

/** `secluded` are folders of the host that no box may see, and that nobody replaces. */
export function coversOf(
  holder: PlannedMount,
  secluded: readonly string[],
  guards: readonly Guard[],
  fromUser: readonly PlannedMount[],
): PlannedMount[] {
  const source = holder.source.folder.replace(/^\/$/, "");
  const isShown = (path: string) => !holder.source.disk && path.startsWith(`${source}/`);
  const inBox = (path: string) => holder.target + path.slice(source.length);
  const onHost = (target: string) => ({ folder: source + target.slice(holder.target.length) });
  const isUsers = fromUser.includes(holder);
  // A part of this that is mounted in its own place comes off when the host replaces it, so it is covered here too.
  const isPart = ({ source, target }: PlannedMount) =>
    target.startsWith(`${holder.target}/`) && source.folder === onHost(target).folder;
  const parts = isUsers ? fromUser.filter(isPart) : [];
  const keptParts = parts
    .filter(({ flags, changes }) => flags & MountFlag.readOnly || changes)
    .map((part): Guard => ({ path: part.source.folder, action: "protect" }));
  // Any other mount of the user's own is what the user has asked to have there.
  const others = fromUser.filter((other) => !parts.includes(other));
  const isFree = (target: string) => holderOf(`${target}/`, others) === (isUsers ? holder : holder.holder);
  // A mask that is to hold a mount needs room for the mount point.
  const maskAt = (target: string) =>
    MountFlag.mask | (fromUser.some((other) => isWithin(other.target, target)) ? 0 : MountFlag.readOnly);
  const isWritable = !(holder.flags & MountFlag.readOnly);

  const covers = new Map<string, PlannedMount>();
  const add = (cover: PlannedMount) => covers.has(cover.target) || covers.set(cover.target, { ...cover, holder });
  for (const target of secluded.filter(isShown).map(inBox)) add({ source: NOWHERE, target, flags: maskAt(target) });
  // What lies under another mount needs no cover, but must stay there: moved, it would be in view at the next boot.
  const overlaid: Pick<PlannedMount, "target" | "flags">[] = [];
  for (const guard of [...guards, ...keptParts]) {
    const [target, { flags, text }] = [inBox(guard.path), standInOf(guard)];
    const hides = guard.action === "hide";
    if (!isShown(guard.path) || !(hides || (isWritable && !holder.changes))) continue;
    if (!isFree(target)) {
      overlaid.push({ target, flags: MountFlag.guard });
      continue;
    }
    const kind = hides
      ? maskAt(target)
      : MountFlag.pin | MountFlag.readOnly | (guard.action === "copy" ? MountFlag.ownCopy : 0);
    add({ source: onHost(target), target, flags: MountFlag.guard | kind | flags, text });
  }

  const whole = new Set(covers.keys());
  const isCovered = (target: string) => between(holder.target, target).some((folder) => whole.has(folder));
  // A mask still has work to do in a folder that is only read-only.
  const isNeedless = ({ target, flags }: PlannedMount) =>
    between(holder.target, target).some(
      (folder) => whole.has(folder) && (flags & MountFlag.pin || (covers.get(folder)?.flags ?? 0) & MountFlag.mask),
    );
  const needed = [...covers.values()].filter((cover) => !isNeedless(cover));

  const pins = new Map<string, PlannedMount>();
  const readOnly = fromUser.filter(
    (other) => other.flags & MountFlag.readOnly && isWithin(other.target, holder.target),
  );
  for (const { target: end, flags } of isWritable ? [...readOnly, ...needed, ...overlaid] : []) {
    for (const target of between(holder.target, end)) {
      if (pins.has(target) || whole.has(target) || isCovered(target) || !isFree(target)) continue;
      const guard = flags & MountFlag.guard;
      pins.set(target, { source: guard ? onHost(target) : NOWHERE, target, flags: MountFlag.pin | guard, holder });
    }
  }
  return [...pins.values(), ...needed].sort((a, b) => depthOf(a) - depthOf(b));
}
