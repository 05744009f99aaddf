const { existsSync, readFileSync } = require("node:fs");
const { dirname, join } = require("node:path");
const { Script } = require("node:vm");

const DIST = join(dirname(__dirname), "dist");

/** A git install whose scripts were not allowed has no bundles until its first use. */
function bundlePath(name) {
  const path = join(DIST, `${name}.cjs`);
  if (!existsSync(path)) require("../scripts/bundle.cjs").bundleOnFirstUse();
  return path;
}

/** The CLI's code as a script, and where V8's compiled form of just that code, for this Node, is kept. */
function cliSource() {
  const filename = bundlePath("cli");
  const code = readFileSync(filename, "latin1");
  const hash = code.slice(code.lastIndexOf(" ") + 1, -1);
  const cachePath = join(DIST, "compiled", `${hash}-${process.version}-${process.arch}`);
  return { source: `(function (module, require, __dirname) {${code}})`, filename, cachePath };
}

/** Compiling would be a third of what `holdfast run` adds to Node's own start, so it is done once. */
function loadCli() {
  const { source, filename, cachePath } = cliSource();
  const cachedData = existsSync(cachePath) ? readFileSync(cachePath) : require("../scripts/bundle.cjs").compileCli();
  const bundle = {};
  new Script(source, { filename, cachedData }).runInThisContext()(bundle, require, DIST);
  return bundle.exports;
}

module.exports = { bundlePath, cliSource, loadCli };
