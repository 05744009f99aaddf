#!/usr/bin/env -S node --
// Without the "--", Node takes an --env-file among these arguments for its own, NODE_OPTIONS and all.
//
// A box starts in less time than Node takes to compile the CLI. So this is CommonJS, which starts sooner than a
// module, and it runs the CLI from V8's compiled form of it.
const { existsSync, readFileSync } = require("node:fs");
const { Script } = require("node:vm");

const dist = `${__dirname}/../dist`;
const filename = `${dist}/cli.js`;
if (!existsSync(filename)) require("../scripts/bundle.cjs").bundleOnFirstUse();
const source = readFileSync(filename, "utf8");

const hash = source.slice(source.lastIndexOf(" ") + 1, -1);
const cache = `${dist}/compiled/${hash}-${process.version}-${process.arch}`;
const cachedData = existsSync(cache)
  ? readFileSync(cache)
  : require("../scripts/bundle.cjs").compile(source, filename, cache);

const cli = {};
new Script(source, { filename, cachedData }).runInThisContext()(cli, require, dist);
cli.exports.main(process.argv.slice(2));
