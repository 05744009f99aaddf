// Where a home's boxes are recorded and run.
import type { FindKeeper } from "../keeper/program.ts";
import type { Driver } from "./driver.ts";
import { ensureKeeper } from "./drivers/namespace/binary.ts";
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
  keeper: FindKeeper;
}

export function localSite(home: string): Site {
  const [store, driver] = [new FileStore(`${home}/records`), new NamespaceDriver(home)];
  return { home, scope: LOCAL_SCOPE, store, driver, keeper: () => ensureKeeper(home) };
}
