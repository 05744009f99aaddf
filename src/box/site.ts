// Where a home's boxes are recorded and run.
import type { Charter } from "../egress/charter.ts";
import type { Named } from "./backend.ts";
import type { Life, SiteContents } from "./contents.ts";
import type { Driver } from "./driver.ts";
import { ensureKeeper } from "./drivers/namespace/binary.ts";
import { NamespaceDriver } from "./drivers/namespace/driver.ts";
import { FileStore } from "./file-store.ts";
import { LocalContents } from "./local-contents.ts";
import type { BoxRecord, BoxStore } from "./store.ts";

/** The one scope of a home that is used without a gateway. */
const LOCAL_SCOPE = "local";

/** For a home whose users are not this machine's, and are lent nothing of it. */
export interface Tenancy {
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
  openContents(life: Life): SiteContents;
  tenancy?: Tenancy;
}

export function localSite(home: string, driver = new NamespaceDriver(home)): Site {
  const store = new FileStore(`${home}/records`);
  const openContents = (life: Life) => new LocalContents({ home, driver, keeper: () => ensureKeeper(home) }, life);
  return { home, scope: LOCAL_SCOPE, store, driver, openContents };
}
