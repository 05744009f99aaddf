import type { RegistryAccess } from "../image/registry/access.ts";
import type { FindKeeper } from "../keeper/program.ts";
import type { HostDriver } from "./driver.ts";
import type { BoxRecord } from "./store.ts";

/** What the code for images, volumes and reviews is given of a home. */
export interface HomeAccess {
  /** A real path. */
  home: string;
  keeper: FindKeeper;
  driver: HostDriver;
  /** Default: as this machine's user reaches them. */
  registries?: RegistryAccess;
  /** Throws if a box or an import may not make this volume, which is missing. It is asked under the volume's lock. */
  admitVolume?: ((name: string) => Promise<void>) | undefined;
  /** The record of every box. Throws if one cannot be read, since nothing can then be known to be unused. */
  boxes(): Promise<BoxRecord[]>;
  warn(message: string): void;
}
