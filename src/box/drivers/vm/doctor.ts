// What `holdfast doctor` says of the vm driver. No other box needs any of it, so what is missing is only a note.
import { errorMessage } from "../../../support/failures.ts";
import type { Finding } from "../../doctor.ts";
import { requireGuest } from "./guest-files.ts";
import { chooseAccel, findHelper, UNFIT_PLATFORM } from "./host.ts";

function look(subject: string, find: () => string): Finding {
  try {
    return { status: "ok", subject, detail: find() };
  } catch (error) {
    return { status: "note", subject, detail: errorMessage(error) };
  }
}

function acceleration(): string {
  const { accel, warning } = chooseAccel(undefined);
  if (accel === "kvm") return "You may use /dev/kvm.";
  throw new Error(warning ?? "HOLDFAST_ACCEL asks for emulation, which is slow.");
}

/** `folder` holds the guest's kernel. `tryOut` is called only if nothing is missing. */
export async function diagnoseMachines(folder: string, tryOut: () => Promise<Finding>): Promise<Finding[]> {
  if (UNFIT_PLATFORM) return [{ status: "note", subject: "vm", detail: UNFIT_PLATFORM }];
  const parts = [
    look("vm: QEMU", () => findHelper("QEMU")),
    look("vm: virtiofsd", () => findHelper("virtiofsd")),
    look("vm: kernel", () => `Linux ${requireGuest(folder).release}`),
  ];
  const trial = parts.every(({ status }) => status === "ok") ? [await tryOut()] : [];
  return [...parts, look("vm: KVM", acceleration), ...trial];
}
