// A box starts in less time than Node takes to compile the code that starts it. So a bundle is run from V8's compiled
// form of it, and from CommonJS, which starts sooner than a module.
const { isAscii } = require("node:buffer");
const { accessSync, constants, existsSync, readFileSync } = require("node:fs");
const { Script } = require("node:vm");

const dist = `${__dirname}/../dist`;
// Reading a whole compiled form takes 6 ms, and a command calls a third of it. These, whose start is felt most, each keep
// a form of only what they have called. Whatever that lacks is compiled when it is called.
const HASTY_COMMANDS = ["run", "exec", "claude", "codex", "launch"];
// Adding to such a form takes 3 ms, so only this share of runs do.
const LEARNING_SHARE = 1 / 16;

const loaded = new Map();
let hastyCommand;

const builder = () => require("../scripts/bundle.cjs");

function isWritable(path) {
  try {
    accessSync(path, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

/** A long-lived process may come here when it is out of descriptors. The class is in the bundles, and goes by name. */
function read(path) {
  try {
    return readFileSync(path);
  } catch (cause) {
    if (cause.code !== "EMFILE") throw cause;
    const message = "Cannot load a part of Holdfast: too many open files (EMFILE). Raise the limit with `ulimit -n`.";
    throw Object.assign(new Error(message, { cause }), { name: "HoldfastError", code: "io" });
  }
}

function wholeScript(source, filename, cache) {
  const cachedData = existsSync(cache) ? read(cache) : builder().compile(source, filename, cache);
  return new Script(source, { filename, cachedData });
}

function learningScript(source, filename, cache) {
  const cachedData = existsSync(cache) ? read(cache) : undefined;
  const script = new Script(source, { filename, cachedData });
  if (!cachedData || Math.random() < LEARNING_SHARE)
    process.on("exit", () => builder().keepIfLarger(script, cache, cachedData?.length ?? 0));
  return script;
}

function run(name) {
  const filename = `${dist}/${name}.js`;
  if (!existsSync(filename)) builder().bundleOnFirstUse();
  const bytes = read(filename);
  // Decoding UTF-8 takes 3 ms longer, and few bundles need it.
  const source = bytes.toString(isAscii(bytes) ? "latin1" : "utf8");

  const hash = source.slice(source.lastIndexOf(" ") + 1, -1);
  const cache = `${dist}/compiled/${hash}-${process.version}-${process.arch}`;
  const script = hastyCommand
    ? learningScript(source, filename, `${cache}-${hastyCommand}`)
    : wholeScript(source, filename, cache);

  const bundle = {};
  script.runInThisContext()(bundle, require, dist);
  return bundle.exports;
}

/** The CLI gives its `command` too. */
module.exports = function load(name, command) {
  if (HASTY_COMMANDS.includes(command) && isWritable(`${dist}/compiled`)) hastyCommand = command;
  if (!loaded.has(name)) loaded.set(name, run(name));
  return loaded.get(name);
};
