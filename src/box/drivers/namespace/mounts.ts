// Decides every mount of a box, in order.
import { statSync } from "node:fs";
import type { RootFilesystem } from "../../../image/system/system.ts";
import { explained } from "../../../support/failures.ts";
import { isWithin } from "../../../support/paths.ts";
import { quoted } from "../../../support/text.ts";
import { gitGuards } from "../../guards/git.ts";
import type { Guard } from "../../guards/guard.ts";
import { hidingGuards } from "../../guards/hidden.ts";
import { type BoxSpec, SSH_AGENT_SOCKET, writableSources } from "../../spec.ts";
import { volumeHome, volumePlace } from "../../volumes/place.ts";
import { coversOf } from "./covers.ts";
import { mountIdMap } from "./ids.ts";
import { depthOf, holderOf, MountFlag, NOWHERE, type PlannedMount } from "./planned-mount.ts";

export interface Mounting {
  /** A real path. */
  home: string;
  secluded: string[];
  spec: BoxSpec;
  root: RootFilesystem;
  shifted: boolean;
  isHelper: boolean;
  /** The host's path of the socket that leads to the SSH agent, if there is to be one. */
  sshRelay: string | null;
}

function idMapsFor(source: string, { user }: BoxSpec): [string, string] {
  try {
    const owner = statSync(source);
    return [mountIdMap(owner.uid, user.uid), mountIdMap(owner.gid, user.gid)];
  } catch (error) {
    throw explained(`mount ${quoted(source)}`, error);
  }
}

export function reviewFolder(index: number): string {
  return `review-${index}`;
}

function usersMounts({ home, spec, shifted }: Mounting): PlannedMount[] {
  const planned: PlannedMount[] = [];
  for (const mount of spec.mounts.toSorted((a, b) => depthOf(a) - depthOf(b))) {
    const { target, mode } = mount;
    planned.push({
      source:
        "volume" in mount ? volumePlace(volumeHome(home, spec, mount.volume), mount.volume) : { folder: mount.source },
      target,
      flags: mode === "ro" ? MountFlag.readOnly : 0,
      holder: holderOf(target, planned),
      changes: mode === "review" ? reviewFolder(spec.mounts.indexOf(mount)) : undefined,
      // A volume's files have the box's ids already.
      maps: shifted && "source" in mount ? idMapsFor(mount.source, spec) : undefined,
    });
  }
  return planned;
}

/** A volume at the home's place must not take away the tools that are installed under the home. */
function imagesMounts({ secluded, spec, root }: Mounting, fromUser: PlannedMount[]): PlannedMount[] {
  const volumes = spec.mounts.flatMap((mount) => ("volume" in mount ? [mount.target] : []));
  const unseen = [...secluded, ...spec.hide];
  const plan = (path: string, flags: number): PlannedMount[] => {
    const holder = holderOf(`${path}/`, fromUser);
    const isCovered = holder && (holder.target === path || !volumes.includes(holder.target));
    // Outside a volume, the image's own layer has the links.
    if (isCovered || unseen.some((folder) => isWithin(path, folder)) || (flags & MountFlag.link && !holder)) return [];
    return [{ source: { folder: path }, target: path, flags: flags | MountFlag.readOnly | MountFlag.optional, holder }];
  };
  return [...root.shown.flatMap((path) => plan(path, 0)), ...root.links.flatMap((path) => plan(path, MountFlag.link))];
}

function guardsOf({ spec, isHelper }: Mounting): Guard[] {
  // A helper runs nothing of the box's, and has to start whatever that has left behind.
  const forGit = spec.writableGit || isHelper ? [] : gitGuards(writableSources(spec));
  // A policy's paths would not reach the copies.
  const plain = spec.restrictions?.paths.length
    ? forGit.map((guard): Guard => ({ ...guard, action: "protect" }))
    : forGit;
  return [...hidingGuards(spec.hide), ...plain];
}

export function planMounts(mounting: Mounting): PlannedMount[] {
  const { secluded, spec, root, sshRelay } = mounting;
  const fromUser = usersMounts(mounting);
  const fromImage = imagesMounts(mounting, fromUser);
  const guards = guardsOf(mounting);
  // Whoever can reach the home can talk to every keeper in it, and read every box's environment.
  const withCovers = (mount: PlannedMount) => [
    mount,
    ...coversOf(mount, fromUser.includes(mount) ? secluded : [...secluded, ...root.hidden], guards, fromUser),
  ];
  const inner = [...fromUser, ...fromImage.filter(({ holder }) => holder)].sort((a, b) => depthOf(a) - depthOf(b));
  const own: PlannedMount[] = [
    ...Object.entries(spec.inlineFiles).map(([target, text]) => ({
      source: NOWHERE,
      target,
      flags: MountFlag.text,
      text,
    })),
    ...(spec.memoryFolders ?? []).map((target) => ({ source: NOWHERE, target, flags: MountFlag.memory })),
    ...(sshRelay
      ? [{ source: { folder: sshRelay }, target: SSH_AGENT_SOCKET, flags: MountFlag.readOnly | MountFlag.sshAgent }]
      : []),
  ];
  return [
    ...[...fromImage.filter(({ holder }) => !holder), ...inner].flatMap(withCovers),
    ...own.map((mount) => ({ ...mount, holder: holderOf(mount.target, fromUser) })),
  ];
}
