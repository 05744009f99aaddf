import { existsSync } from "node:fs";
import { createRequire } from "node:module";

const require = createRequire(import.meta.url);
if (!existsSync(new URL("../dist/library.cjs", import.meta.url))) require("../scripts/bundle.cjs").bundleOnFirstUse();

// Now, since by the time that a bundle is wanted there may be no descriptor to read this with.
require("./load.cjs");

export const { connect, HoldfastError, Runtime, runAgent } = require("../dist/library.cjs");
