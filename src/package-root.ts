import { join } from "node:path";

/** This file and the bundles both lie one folder down. */
export const PACKAGE_ROOT: string = join(import.meta.dirname, "..");
