// Which driver an org's boxes have, where it may be set to require virtual machines, or be in a cluster.
import { HoldfastError } from "../../api/errors.ts";
import { loadVirtual } from "../../box/bundles/load.ts";
import { isUp } from "../../box/describe.ts";
import { cannot } from "../../box/drivers/kubernetes/admission.ts";
import { guestFolderIn } from "../../box/drivers/namespace/driver.ts";
import { type BoxSpec, CREATE_OPTIONS } from "../../box/spec.ts";
import { quoted } from "../../support/text.ts";
import type { Call } from "../call.ts";
import type { GatewayConfig } from "../config.ts";
import { warn } from "../warnings.ts";

function noMachinesError(): HoldfastError {
  return cannot("virtual machines of Holdfast's own", "The cluster's operator can set sandboxes.runtimeClassName");
}

export function driverFor({ gateway, org: { name, settings } }: Call, asked: string | undefined): BoxSpec["driver"] {
  const usual = gateway.cluster ? "kubernetes" : settings.require_vm ? "vm" : "namespace";
  const driver = CREATE_OPTIONS.driver(asked ?? usual, "driver");
  if (gateway.cluster && driver === "vm") throw noMachinesError();
  if (!!gateway.cluster !== (driver === "kubernetes")) {
    const where = gateway.cluster ? "are Pods" : "run on its own machine";
    throw new HoldfastError("unsupported", `This gateway's boxes ${where}. Leave the driver ${quoted(driver)} out.`);
  }
  if (driver === "vm" || !settings.require_vm) return driver;
  throw new HoldfastError(
    "permission_denied",
    `The org ${quoted(name)} requires virtual machines. Leave the driver out, or choose "vm".`,
  );
}

/** So that nobody is set up to fail at their next start. */
export async function requireMachines({ home, cluster }: GatewayConfig): Promise<void> {
  if (cluster) throw noMachinesError();
  (await loadVirtual()).equipment(guestFolderIn(home));
}

export async function warnOfSharedKernels({ tenant }: Call): Promise<void> {
  const { length } = (await tenant.lifecycle.list({})).filter((info) => isUp(info) && info.driver !== "vm");
  if (length > 0) warn(`Boxes that stay on the host's kernel until their next start: ${length}. Restart them.`);
}
