import { existsSync } from "node:fs";
import { createRequire } from "node:module";

const require = createRequire(import.meta.url);
if (!existsSync(new URL("../dist/library.cjs", import.meta.url))) require("../scripts/bundle.cjs").bundleOnFirstUse();

export const { connect, HoldfastError, Runtime, runAgent } = require("../dist/library.cjs");
