// The orgs that a gateway has opened.
import { ensureKeeper } from "../../box/drivers/namespace/binary.ts";
import { removeTree } from "../../keeper/remove.ts";
import { ClusterTenant } from "../cluster/tenant.ts";
import type { Gateway } from "../gateway.ts";
import { HomeTenant } from "./home-tenant.ts";
import type { Tenant } from "./tenant.ts";

export class Tenants {
  readonly #gateway: Gateway;
  readonly #open = new Map<string, Tenant>();

  constructor(gateway: Gateway) {
    this.#gateway = gateway;
  }

  of(orgId: string): Tenant {
    const [gateway, { cluster }] = [this.#gateway, this.#gateway];
    const tenant =
      this.#open.get(orgId) ?? (cluster ? new ClusterTenant(gateway, cluster, orgId) : new HomeTenant(gateway, orgId));
    this.#open.set(orgId, tenant);
    return tenant;
  }

  /** Deletes the home of an org that has gone. */
  async erase(orgId: string): Promise<void> {
    const tenant = this.of(orgId);
    this.#open.delete(orgId);
    await tenant.close();
    await removeTree(() => ensureKeeper(this.#gateway.config.home), tenant.site.home);
  }

  async close(): Promise<void> {
    await Promise.all([...this.#open.values()].map((tenant) => tenant.close()));
  }
}
