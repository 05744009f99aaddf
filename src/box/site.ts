// Where a home's boxes are recorded and run.
import type { Driver } from "./driver.ts";
import { NamespaceDriver } from "./drivers/namespace/driver.ts";
import { FileStore } from "./file-store.ts";
import type { BoxStore } from "./store.ts";

/** The one scope of a home that is used without a gateway. */
const LOCAL_SCOPE = "local";

export interface Site {
  home: string;
  scope: string;
  store: BoxStore;
  driver: Driver;
}

export function localSite(home: string): Site {
  return { home, scope: LOCAL_SCOPE, store: new FileStore(`${home}/records`), driver: new NamespaceDriver(home) };
}
