#!/usr/bin/env node
// CommonJS, because Node starts it a quarter sooner than a module.
require("./load.cjs")("cli").main(process.argv.slice(2));
