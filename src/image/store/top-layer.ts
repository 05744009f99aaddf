// What Holdfast lays over an OCI image. No snapshot holds it. A change here raises TOP_LAYER_VERSION.
import type { IdMap } from "../../keeper/id-map.ts";
import { howToGetSubordinateIds } from "../../keeper/subordinate.ts";
import type { Tree } from "../../keeper/trees/model.ts";
import { shellWord } from "../../support/text.ts";
import { NETWORK_FILES } from "../system/skeleton.ts";
import type { Survey } from "./catalog.ts";
import { APT_SETTINGS, SUDO } from "./survey.ts";

// Being folders here, they are whatever the image has in their places.
const MOUNT_POINTS = ["dev", "proc", "sys"];
const APT_NOTE = "etc/apt/holdfast-note";

/** With one id, sudo and apt would fail with words that name no cause. */
function forOneId({ hasSudo, hasApt }: Survey): [path: string, text: string, mode?: number][] {
  const [problem, fix] = ["this box has only one user id", howToGetSubordinateIds()];
  const sudo = `#!/bin/sh\necho ${shellWord(`holdfast: sudo cannot work, as ${problem}. ${fix}`)} >&2\nexit 1\n`;
  const note = `holdfast: ${problem}, so a package that needs another will fail to install. ${fix}\n`;
  const apt = `APT::Sandbox::User "root";\nDPkg::Pre-Invoke { "cat /${APT_NOTE} >&2"; };\n`;
  const files: [string, string, number?][] = hasSudo ? [[SUDO, sudo, 0o755]] : [];
  return hasApt ? [...files, [APT_NOTE, note], [`${APT_SETTINGS}/00holdfast`, apt]] : files;
}

export async function writeTopLayer(tree: Tree, survey: Survey, ids: IdMap): Promise<void> {
  for (const path of MOUNT_POINTS) await tree.write({ path, type: "folder", mode: 0o755 });
  await tree.write({ path: "etc/mtab", type: "symlink", mode: 0o777, target: "../proc/self/mounts" });
  const files = [...Object.entries(NETWORK_FILES), ...(ids.scheme === "single" ? forOneId(survey) : [])];
  for (const [path, text, mode = 0o644] of files) {
    await tree.write({ path, type: "file", mode, contents: Buffer.from(text) });
  }
}
