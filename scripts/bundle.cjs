// The part of the build that needs nothing but the package's own dependencies, and so can run on first use.
const { createHash } = require("node:crypto");
const fs = require("node:fs");
const { dirname, join } = require("node:path");

const ROOT = dirname(__dirname);
const DIST = join(ROOT, "dist");

/** A hash of every file under these folders. */
function hashOf(...folders) {
  const hash = createHash("sha256");
  for (const folder of folders) {
    for (const name of fs.readdirSync(join(ROOT, folder), { recursive: true }).sort()) {
      const path = join(ROOT, folder, name);
      if (fs.statSync(path).isFile()) hash.update(`${name}\0`).update(fs.readFileSync(path));
    }
  }
  return hash.digest("hex").slice(0, 16);
}

/** Another process may be loading the file, or writing it too. */
function replaceFile(path, content) {
  fs.mkdirSync(dirname(path), { recursive: true });
  const temporary = `${path}.${process.pid}`;
  fs.writeFileSync(temporary, content);
  fs.renameSync(temporary, path);
}

function bundle() {
  replaceFile(join(DIST, "keeper/revision"), `${hashOf("keeper")}\n`);
  const { outputFiles } = require("esbuild").buildSync({
    absWorkingDir: ROOT,
    entryPoints: { library: "src/index.ts", cli: "src/cli/main.ts" },
    outdir: DIST,
    outExtension: { ".js": ".cjs" },
    bundle: true,
    platform: "node",
    target: "node20.19",
    format: "cjs",
    define: { "import.meta.dirname": "__dirname" },
    // A real import() would start Node's module loader, which costs more than a box does.
    supported: { "dynamic-import": false },
    write: false,
  });
  fs.rmSync(join(DIST, "compiled"), { recursive: true, force: true });
  // V8 checks only the length of the code that a cache is for, so each bundle ends with its own hash.
  for (const { path, text } of outputFiles) {
    replaceFile(path, `${text}// ${createHash("sha256").update(text).digest("hex").slice(0, 16)}\n`);
  }
  compileCli();
}

/** Keeps and returns V8's compiled form of the CLI. Where the package cannot be written to, the CLI does without. */
function compileCli() {
  const { source, filename, cachePath } = require("../entry/load.cjs").cliSource();
  try {
    fs.accessSync(DIST, fs.constants.W_OK);
    const { setFlagsFromString } = require("node:v8");
    setFlagsFromString("--no-lazy");
    const script = new (require("node:vm").Script)(source, { filename });
    setFlagsFromString("--lazy");
    const compiled = script.createCachedData();
    replaceFile(cachePath, compiled);
    return compiled;
  } catch {
    return undefined;
  }
}

function bundleOnFirstUse() {
  try {
    bundle();
  } catch (cause) {
    const fix = `Run \`node ${join(ROOT, "entry/holdfast.cjs")} --version\` once as the user who installed it`;
    throw new Error(`Holdfast could not build itself in ${ROOT}. ${fix}, or install its \`npm pack\` tarball.`, {
      cause,
    });
  }
}

module.exports = { DIST, ROOT, bundle, bundleOnFirstUse, compileCli, hashOf, replaceFile };
