// Turns the plan of a namespace box into that of a virtual machine: the same root, with QEMU and virtiofsd its only
// processes. So images, mounts, guards, review and snapshots have no second implementation.
import { realpathSync } from "node:fs";
import { SYSTEM_BUNDLES } from "../../../egress/tls/bundles.ts";
import { invalid } from "../../../support/failures.ts";
import { isWithin } from "../../../support/paths.ts";
import { quoted } from "../../../support/text.ts";
import { TRUST_FOLDER } from "../../network/trust.ts";
import { type BoxSpec, writableSources } from "../../spec.ts";
import { type Blueprint, PathFlag, PlanFlag, type PlannedPath } from "../namespace/blueprint.ts";
import { MountFlag, type PlannedMount } from "../namespace/planned-mount.ts";
import { INITRAMFS_PATH, KERNEL_PATH, qemuWords, virtiofsdWords } from "./command-lines.ts";
import { bootFiles, requireGuest } from "./guest-files.ts";
import { encodeGuestPlan } from "./guest-plan.ts";
import { bootTimeoutMs, chooseAccel, filesFor, findHelper, isRustVirtiofsd, requirePlatform } from "./host.ts";
import { sizeOf } from "./size.ts";

/** Throws unless this host can run virtual machines. `folder` holds the guest's kernel. */
export function equipment(folder: string) {
  requirePlatform();
  return { qemu: findHelper("QEMU"), virtiofsd: findHelper("virtiofsd"), guest: requireGuest(folder) };
}

/** Throws unless it can run this box as one. */
export function outfit(folder: string, spec: BoxSpec) {
  const { qemu, virtiofsd, guest } = equipment(folder);
  const exposed = [qemu, virtiofsd].find((path) => writableSources(spec).some((source) => isWithin(path, source)));
  if (exposed) throw invalid(`The box could replace ${quoted(exposed)}, which runs it. Mount that read-only.`);
  const { accel, warning } = chooseAccel(spec.accel);
  const hardware = { accel, board: guest.board, size: sizeOf(spec.limits, accel, guest.board) };
  return { qemu, virtiofsd, guest, warning, hardware };
}

function forHelpers(source: string, target: string): PlannedMount {
  return { source: { folder: realpathSync.native(source) }, target, flags: MountFlag.forHelpers | MountFlag.readOnly };
}

/**
 * The host holds virtiofsd to the policy's paths too, for a guest that has been taken over. The guest reports those that
 * are missing. The rest are what its keeper writes before any policy holds.
 */
function pathsOnHost({ paths }: Blueprint, { cwd }: BoxSpec): PlannedPath[] {
  if (paths.length === 0) return [];
  const { write, make, barred, optional } = PathFlag;
  const keepers = [
    { path: cwd, flags: make | barred },
    { path: TRUST_FOLDER, flags: make | write },
    ...SYSTEM_BUNDLES.map((path) => ({ path, flags: write })),
  ];
  return [...paths, ...keepers].map(({ path, flags }) => ({ path, flags: flags | optional }));
}

export async function inMachine(
  box: Blueprint,
  spec: BoxSpec,
  folder: string,
  onWarning: (message: string) => void,
): Promise<Blueprint> {
  const { qemu, virtiofsd, guest, warning, hardware } = outfit(folder, spec);
  if (warning) onWarning(warning);
  const [{ kernel, initramfs }, isRust] = await Promise.all([bootFiles(folder, guest), isRustVirtiofsd(virtiofsd)]);
  const serving = {
    isRust,
    isRoot: box.ids.scheme !== "single" || box.ids.uid === 0,
    setsCapabilities: !(box.flags & PlanFlag.noSetuid),
    isLayered: !!spec.image || spec.mounts.some(({ mode }) => mode === "review"),
  };
  return {
    ...box,
    flags: box.flags | PlanFlag.machine | (hardware.accel === "kvm" ? PlanFlag.kvm : 0),
    mounts: [
      ...box.mounts,
      ...filesFor([qemu, virtiofsd]).map((path) => forHelpers(path, path)),
      forHelpers(kernel, KERNEL_PATH),
      forHelpers(initramfs, INITRAMFS_PATH),
    ],
    paths: pathsOnHost(box, spec),
    machine: {
      qemu: [qemu, ...qemuWords(hardware)],
      virtiofsd: [virtiofsd, ...virtiofsdWords(serving)],
      memoryBytes: hardware.size.memoryBytes,
      bootTimeoutMs: bootTimeoutMs(),
      guest: encodeGuestPlan(box, hardware.size),
    },
  };
}
