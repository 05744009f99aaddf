// A box starts in less time than Node takes to compile the code that starts it. So a bundle is run from V8's compiled
// form of it, and from CommonJS, which starts sooner than a module.
const { existsSync, readFileSync } = require("node:fs");
const { Script } = require("node:vm");

const dist = `${__dirname}/../dist`;

const loaded = new Map();

function run(name) {
  const filename = `${dist}/${name}.js`;
  if (!existsSync(filename)) require("../scripts/bundle.cjs").bundleOnFirstUse();
  const source = readFileSync(filename, "utf8");

  const hash = source.slice(source.lastIndexOf(" ") + 1, -1);
  const cache = `${dist}/compiled/${hash}-${process.version}-${process.arch}`;
  const cachedData = existsSync(cache)
    ? readFileSync(cache)
    : require("../scripts/bundle.cjs").compile(source, filename, cache);

  const bundle = {};
  new Script(source, { filename, cachedData }).runInThisContext()(bundle, require, dist);
  return bundle.exports;
}

module.exports = function load(name) {
  if (!loaded.has(name)) loaded.set(name, run(name));
  return loaded.get(name);
};
