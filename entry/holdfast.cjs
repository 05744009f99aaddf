#!/usr/bin/env -S node --
// Without the "--", Node takes an --env-file among these arguments for its own, NODE_OPTIONS and all.
require("./load.cjs")("cli", process.argv[2]).main(process.argv.slice(2));
