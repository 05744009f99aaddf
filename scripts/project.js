// What the npm scripts share: running programs, installing dependencies, and building what is out of date.
import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { delimiter, join } from "node:path";
import { bundle, DIST, hashOf, LATE_BUNDLES, ROOT, replaceFile } from "./bundle.cjs";

export { DIST, ROOT };

// musl makes a keeper that is an eighth of the size and starts sooner.
const COMPILERS = {
  x64: ["x86_64-linux-musl-gcc", "x86_64-linux-gnu-gcc"],
  arm64: ["aarch64-linux-musl-gcc", "aarch64-linux-gnu-gcc"],
};

export function isInstalled(program) {
  return [...(process.env.PATH ?? "").split(delimiter), "/usr/sbin"].some((folder) =>
    fs.existsSync(join(folder, program)),
  );
}

/** Its output goes to stderr, so that `npm start` prints only what Holdfast does. Ends this script if it fails. */
export function run(program, args, options = {}) {
  const { status, error } = spawnSync(program, args, { cwd: ROOT, stdio: ["ignore", 2, 2], ...options });
  if (status === 0) return;
  console.error(`${program} ${args.join(" ")} failed${error ? `: ${error.message}` : "."}`);
  process.exit(status ?? 1);
}

function packagesIn(lockFile) {
  const path = join(ROOT, lockFile);
  return fs.existsSync(path) ? JSON.parse(fs.readFileSync(path, "utf8")).packages : {};
}

export function installDependencies(folder = ".") {
  const installed = packagesIn(`${folder}/node_modules/.package-lock.json`);
  const isMet = ([path, { version, optional }]) => path === "" || optional || installed[path]?.version === version;
  if (Object.entries(packagesIn(`${folder}/package-lock.json`)).every(isMet)) return;
  run("npm", ["ci", "--ignore-scripts", "--include=dev", "--no-audit", "--no-fund"], { cwd: join(ROOT, folder) });
}

/** The real agents, and Playwright. Claude Code's own script only links its program into place. */
export function installPrograms() {
  installDependencies("test/programs");
  const claude = join(ROOT, "test/programs/node_modules/@anthropic-ai/claude-code");
  if (fs.statSync(join(claude, "bin/claude.exe")).size < 1e6) run(process.execPath, [join(claude, "install.cjs")]);
}

function compilerFor(arch) {
  const own = arch === process.arch && process.platform === "linux";
  const candidates = own ? [process.env.CC, COMPILERS[arch]?.[0], "cc"] : COMPILERS[arch];
  return candidates.find((compiler) => compiler && (compiler === process.env.CC || isInstalled(compiler)));
}

/** Returns false if there is no compiler for that architecture. */
export function buildKeeper(arch) {
  const folder = join(DIST, "keeper");
  const revision = fs.readFileSync(join(folder, "revision"), "utf8").trim();
  for (const name of fs.readdirSync(folder)) {
    if (name.startsWith("keeper-") && !name.includes(revision)) fs.rmSync(join(folder, name));
  }
  const output = join(folder, `keeper-${arch}-${revision}`);
  if (fs.existsSync(output)) return true;
  const compiler = compilerFor(arch);
  if (!compiler) return false;
  run("sh", ["keeper/build", `${output}.${process.pid}`], { env: { ...process.env, CC: compiler } });
  fs.renameSync(`${output}.${process.pid}`, output);
  return true;
}

export function buildTypes() {
  if (!fs.existsSync(join(ROOT, "node_modules/typescript"))) return; // installed with --omit=dev
  fs.rmSync(join(DIST, "types"), { recursive: true, force: true });
  run(process.execPath, ["node_modules/typescript/bin/tsc"]);
}

/** Leaves the keeper to its first use if there is no compiler, so that the error is Holdfast's own. */
export function build({ force = false } = {}) {
  const [stamp, hash] = [join(DIST, "sources"), hashOf("src", "keeper", "scripts", "web")];
  if (force || !fs.existsSync(stamp) || fs.readFileSync(stamp, "utf8") !== hash) {
    bundle();
    // This leaves their compiled forms, for users who cannot write here.
    run(process.execPath, ["-e", 'process.argv.slice(1).map(require("./entry/load.cjs"))', "cli", ...LATE_BUNDLES]);
    replaceFile(stamp, hash);
  }
  if (process.platform === "linux") buildKeeper(process.arch);
}
