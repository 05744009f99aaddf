// The part of the build that needs nothing but the package's own dependencies, and so can run on first use.
const { createHash } = require("node:crypto");
const fs = require("node:fs");
const { basename, dirname, join } = require("node:path");

const ROOT = dirname(__dirname);
const DIST = join(ROOT, "dist");
// What the load.ts in each of these folders imports on demand.
const LATE_SOURCES = {
  "src/box/bundles": [
    "preparing",
    "supervising",
    "policy-tools",
    "imaging",
    "reviewing",
    "storing",
    "virtual",
    "kubernetes",
  ],
  "src/agent/bundles": ["agent", "openai", "anthropic", "inline-reasoning", "mcp"],
  "src/cli/bundles": ["formats", "headless", "ssh", "gateway", "member", "tools"],
  "src/hosts/bundles": ["screens"],
  "src/remote/bundles": ["client"],
};
// These find a binary of their own when they load, or would if it were installed.
const NATIVE_PACKAGES = ["libsql", "pg-native", "cpu-features", "*/sshcrypto.node"];
const LATE_BUNDLES = Object.values(LATE_SOURCES).flat();
const LATE_FILES = Object.entries(LATE_SOURCES).flatMap(([folder, names]) =>
  names.map((name) => `${folder}/${name}.ts`),
);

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

function bundleOf(entryPoint, options) {
  const { outputFiles } = require("esbuild").buildSync({
    absWorkingDir: ROOT,
    entryPoints: [entryPoint],
    bundle: true,
    platform: "node",
    target: "node20.19",
    format: "cjs",
    define: { "import.meta.dirname": "__dirname" },
    // A real import() would start Node's module loader, which costs more than a box does.
    supported: { "dynamic-import": false },
    external: [...LATE_FILES.filter((path) => path !== entryPoint).map((path) => join(ROOT, path)), ...NATIVE_PACKAGES],
    write: false,
    ...options,
  });
  return outputFiles[0].text.replace(
    /require\("\.\/src\/\w+\/bundles\/([\w-]+)\.ts"\)/g,
    'require(__dirname + "/../entry/load.cjs")("$1")',
  );
}

/** For entry/load.cjs. V8 checks only the length of the code that a compiled form is for, so it ends with its own hash. */
function bundleToCompile(name, entryPoint) {
  const code = bundleOf(entryPoint, { minifyWhitespace: true, lineLimit: 200 });
  const hash = createHash("sha256").update(code).digest("hex").slice(0, 16);
  replaceFile(join(DIST, `${name}.js`), `(function (module, require, __dirname) {${code}}) // ${hash}\n`);
}

/** The workbench. Each asset's name has the hash of its content, and index.html is given those names. */
function bundlePage() {
  const folder = join(DIST, "web");
  const { outputFiles } = require("esbuild").buildSync({
    absWorkingDir: ROOT,
    entryPoints: ["web/main.tsx", "web/icon.svg"],
    entryNames: "[name]-[hash]",
    outdir: join(folder, "assets"),
    loader: { ".svg": "copy" },
    bundle: true,
    minify: true,
    format: "esm",
    jsx: "automatic",
    target: ["chrome123", "firefox125", "safari17.5"],
    write: false,
  });
  for (const { path, contents } of outputFiles) replaceFile(path, contents);
  const names = outputFiles.map(({ path }) => basename(path));
  const hashed = (plain) => names.find((name) => name.replace(/-\w+\./, ".") === plain);
  const page = fs.readFileSync(join(ROOT, "web/index.html"), "utf8");
  replaceFile(join(folder, "index.html"), page.replace(/(?<="\/assets\/)[^"]+/g, hashed));
  for (const name of fs.readdirSync(join(folder, "assets"))) {
    if (!names.some((kept) => name.startsWith(kept))) fs.rmSync(join(folder, "assets", name), { force: true });
  }
}

function bundle() {
  replaceFile(join(DIST, "keeper/revision"), `${hashOf("keeper")}\n`);
  fs.rmSync(join(DIST, "compiled"), { recursive: true, force: true });
  // First, since whoever finds one of the others takes it that the build is done.
  bundlePage();
  for (const path of LATE_FILES) bundleToCompile(basename(path, ".ts"), path);
  replaceFile(join(DIST, "library.cjs"), bundleOf("src/index.ts"));
  bundleToCompile("cli", "src/cli/main.ts");
}

/** Keeps and returns V8's compiled form of a script. Where the package cannot be written to, the CLI does without. */
function compile(source, filename, cache) {
  try {
    fs.accessSync(DIST, fs.constants.W_OK);
    const { setFlagsFromString } = require("node:v8");
    setFlagsFromString("--no-lazy");
    const script = new (require("node:vm").Script)(source, { filename });
    setFlagsFromString("--lazy");
    const compiled = script.createCachedData();
    replaceFile(cache, compiled);
    return compiled;
  } catch {
    return undefined;
  }
}

/** Keeps the compiled form of what a script has called so far. V8 forgets what has lain unused, so that can be less than before. */
function keepIfLarger(script, cache, keptBytes) {
  try {
    const compiled = script.createCachedData();
    if (compiled.length > keptBytes) replaceFile(cache, compiled);
  } catch {
    // It only saves time.
  }
}

/** A git install whose scripts were not allowed has no bundles until this. */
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

module.exports = { DIST, LATE_BUNDLES, ROOT, bundle, bundleOnFirstUse, compile, hashOf, keepIfLarger, replaceFile };
