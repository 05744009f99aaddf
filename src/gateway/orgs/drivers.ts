// Which driver an org's boxes have, where it may be set to require virtual machines.
import { HoldfastError } from "../../api/errors.ts";
import { loadVirtual } from "../../box/bundles/load.ts";
import { isUp } from "../../box/describe.ts";
import { guestFolderIn } from "../../box/drivers/namespace/driver.ts";
import { type BoxSpec, CREATE_OPTIONS } from "../../box/spec.ts";
import { quoted } from "../../support/text.ts";
import type { Call } from "../call.ts";
import type { GatewayConfig } from "../config.ts";
import { warn } from "../warnings.ts";
import type { Org } from "./org.ts";

export function driverFor({ name, settings }: Org, asked: string | undefined): BoxSpec["driver"] {
  const driver = CREATE_OPTIONS.driver(asked ?? (settings.require_vm ? "vm" : "namespace"), "driver");
  if (driver === "vm" || !settings.require_vm) return driver;
  throw new HoldfastError(
    "permission_denied",
    `The org ${quoted(name)} requires virtual machines. Leave the driver out, or choose "vm".`,
  );
}

/** So that nobody is set up to fail at their next start. */
export async function requireMachines({ home }: GatewayConfig): Promise<void> {
  (await loadVirtual()).equipment(guestFolderIn(home));
}

export async function warnOfSharedKernels({ tenant }: Call): Promise<void> {
  const { length } = (await tenant.lifecycle.list({})).filter((info) => isUp(info) && info.driver !== "vm");
  if (length > 0) warn(`Boxes that stay on the host's kernel until their next start: ${length}. Restart them.`);
}
