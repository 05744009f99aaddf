#!/usr/bin/env -S node --
require("./load.cjs")("headless").main(process.argv.slice(2));
