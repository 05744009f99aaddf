import { dirname } from "node:path";

/** This file and the bundles both lie one folder down. */
export const PACKAGE_ROOT: string = dirname(import.meta.dirname);
