#!/usr/bin/env -S node --
// Without the "--", Node takes an --env-file among these arguments for its own, NODE_OPTIONS and all.
// CommonJS, because Node starts it a quarter sooner than a module.
require("./load.cjs").loadCli().main(process.argv.slice(2));
