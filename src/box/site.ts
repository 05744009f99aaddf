// Where a home's boxes are recorded and run.
import type { Charter } from "../egress/charter.ts";
import type { RegistryAccess } from "../image/registry/access.ts";
import type { SystemImage } from "../image/system/system.ts";
import type { FindKeeper } from "../keeper/program.ts";
import type { Named } from "./backend.ts";
import type { Driver } from "./driver.ts";
import { ensureKeeper } from "./drivers/namespace/binary.ts";
import { NamespaceDriver } from "./drivers/namespace/driver.ts";
import { FileStore } from "./file-store.ts";
import type { BoxRecord, BoxStore } from "./store.ts";

/** The one scope of a home that is used without a gateway. */
const LOCAL_SCOPE = "local";

/** For a home whose users are not this machine's, and are lent nothing of it. */
export interface Tenancy {
  system: SystemImage;
  registries: RegistryAccess;
  /** Throws if a volume that is missing may not be made on the way to something else. */
  admitVolume(name: string): Promise<void>;
  /** Adds what the box's org, and not its own record, has to say of its connections. */
  amend(charter: Charter, box: BoxRecord): Promise<Charter>;
  /** Whether every box must be a virtual machine, from its next boot. */
  requiresVm(): Promise<boolean>;
  /** That generation's keeper is up, and its main command waits for this. It may be called more than once. */
  onStarting(box: Named, generation: number): Promise<void>;
}

export interface Site {
  home: string;
  scope: string;
  store: BoxStore;
  driver: Driver;
  keeper: FindKeeper;
  tenancy?: Tenancy;
}

export function localSite(home: string): Site {
  const [store, driver] = [new FileStore(`${home}/records`), new NamespaceDriver(home)];
  return { home, scope: LOCAL_SCOPE, store, driver, keeper: () => ensureKeeper(home) };
}
