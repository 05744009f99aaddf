import { createRequire } from "node:module";

const require = createRequire(import.meta.url);

export const { HoldfastError, Runtime } = require(require("./load.cjs").bundlePath("library"));
