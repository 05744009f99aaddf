const { existsSync } = require("node:fs");

/** Loads one of the bundles in dist/. A git install whose scripts were not allowed has none until its first use. */
module.exports = function load(name) {
  const bundle = `${__dirname}/../dist/${name}.cjs`;
  if (!existsSync(bundle)) require("../scripts/bundle.cjs").bundleOnFirstUse();
  return require(bundle);
};
