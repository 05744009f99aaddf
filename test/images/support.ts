import * as fs from "node:fs";
import { join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { subordinateRanges } from "../../src/keeper/subordinate.ts";
import { isRoot } from "../support/machine.ts";
import { buildImage, busyboxLayer, writeLayout } from "../support/registry.ts";

export const hasManyIds = isRoot || subordinateRanges() !== null;

/** The user "dev" (1000), who is in the group "staff" (50) too. */
export const DEV = [
  { path: "etc/passwd", contents: "root:x:0:0::/root:/bin/sh\ndev:x:1000:1001::/home/dev:/bin/sh\n" },
  { path: "etc/group", contents: "root:x:0:\nstaff:x:50:other,dev\ndev:x:1001:\n" },
  "home/",
  { path: "home/dev/", uid: 1000, gid: 1001, mode: 0o700 },
];

/** The name of an OCI layout that has busybox, and these layers on that. */
export function imageWith(config = {}, ...layers) {
  return `oci:${writeLayout({ latest: buildImage({ layers: [busyboxLayer(), ...layers], config }) })}`;
}

export function setVariable(name, value) {
  vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

/** The folders of the layers that a home has unpacked, less Holdfast's own. */
export function unpackedLayers(home) {
  const top = join(home, "images/layers");
  const all = fs.readdirSync(top).flatMap((ids) => fs.readdirSync(join(top, ids)));
  return all.filter((name) => !name.startsWith("top-"));
}

export async function shell(box, script, options) {
  return (await box.run(["sh", "-ec", script], { check: true, ...options })).stdout;
}
