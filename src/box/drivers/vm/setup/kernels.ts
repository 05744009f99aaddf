// Finds a stock kernel: one that is named, one that is installed, or else the distribution's package, only unpacked.
import { execFile } from "node:child_process";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { HoldfastError } from "../../../../api/errors.ts";
import { errorCode, explained, invalid, unless } from "../../../../support/failures.ts";
import { printable, quoted } from "../../../../support/text.ts";
import { lackedModule } from "./modules.ts";
import { releaseOf } from "./unpack.ts";

// Debian's and Ubuntu's, each the smallest that has virtiofs.
const PACKAGES = ["linux-image-cloud-amd64", "linux-image-virtual"];
const MAX_IMAGE_BYTES = 128 * 1024 ** 2;
const OLDEST_RELEASE = "5.15";
const NAME_ONE = "name a kernel's image or its .deb with `holdfast vm setup --kernel PATH`";

export interface Kernel {
  release: string;
  image: Buffer;
  /** The folder that holds them. */
  modules: string;
}

function byVersion(a: string, b: string): number {
  return a.localeCompare(b, "en", { numeric: true });
}

function namesIn(folder: string): string[] {
  return unless(["ENOENT", "EACCES", "ENOTDIR"], () => readdirSync(folder)) ?? [];
}

/** `roots` are where its modules may be, as a root filesystem has them. */
function kernelAt(path: string, roots: string[]): Kernel {
  const image = statSync(path).size <= MAX_IMAGE_BYTES ? readFileSync(path) : Buffer.alloc(0);
  const release = releaseOf(image);
  if (!release)
    throw invalid(`${quoted(path)} is not an x86 kernel. Give a vmlinuz, a .deb, or a folder with one unpacked.`);
  if (byVersion(release, OLDEST_RELEASE) < 0) {
    throw new HoldfastError("unsupported", `${quoted(path)} is Linux ${release}. Give ${OLDEST_RELEASE} or later.`);
  }
  const places = roots.flatMap((root) => ["lib", "usr/lib"].map((lib) => join(root, lib, "modules", release)));
  const modules = places.find((folder) => existsSync(`${folder}/kernel`));
  if (modules) return { release, image, modules };
  throw new HoldfastError(
    "not_found",
    `The modules of ${quoted(path)} are not in ${quoted(places[0] ?? "")}. Put them there.`,
  );
}

/** Newest first. */
function imagesUnder(root: string): string[] {
  const inBoot = namesIn(join(root, "boot")).filter((name) => name.startsWith("vmlinuz-"));
  const besideModules = namesIn(join(root, "usr/lib/modules")).map((name) => `usr/lib/modules/${name}/vmlinuz`);
  return [...inBoot.map((name) => `boot/${name}`), ...besideModules]
    .map((path) => join(root, path))
    .filter((path) => existsSync(path))
    .sort((a, b) => byVersion(b, a));
}

function unpackedIn(root: string, origin: string): Kernel {
  const [image] = imagesUnder(root);
  if (image) return kernelAt(image, [root]);
  throw new HoldfastError(
    "not_found",
    `${quoted(origin)} has no boot/vmlinuz-RELEASE. Give the package that holds the image.`,
  );
}

/** Undefined if the program is not installed. */
function run(program: string, words: string[], cwd: string): Promise<string | undefined> {
  return new Promise((answer, reject) => {
    execFile(program, words, { cwd, env: { ...process.env, LC_ALL: "C" } }, (error, stdout, stderr) => {
      if (!error || errorCode(error) === "ENOENT") return answer(error ? undefined : stdout);
      const said = printable(stderr.trim().split("\n").at(-1) ?? "");
      reject(new HoldfastError("unavailable", `${program} failed, and said: ${said}. Mend that, or ${NAME_ONE}.`));
    });
  });
}

async function unpackPackage(path: string, scratch: string): Promise<void> {
  if ((await run("dpkg-deb", ["--extract", path, "root"], scratch)) !== undefined) return;
  throw new HoldfastError("unsupported", "Unpacking a .deb needs dpkg-deb. Install dpkg, or give the unpacked folder.");
}

/** `scratch` is an empty folder. */
export async function namedKernel(given: string, scratch: string): Promise<Kernel> {
  const path = resolve(given);
  try {
    if (statSync(path).isDirectory()) return unpackedIn(path, path);
    if (!path.endsWith(".deb")) return kernelAt(path, [dirname(dirname(path)), "/"]);
  } catch (error) {
    throw explained(`read ${quoted(path)}`, error);
  }
  await unpackPackage(path, scratch);
  return unpackedIn(`${scratch}/root`, path);
}

/** One that cannot be read, or cannot be a guest's, is passed over. */
export function installedKernel(): Kernel | undefined {
  for (const path of imagesUnder("/")) {
    try {
      const kernel = kernelAt(path, ["/"]);
      if (!lackedModule(kernel.modules, "q35")) return kernel;
    } catch {
      // The next may do.
    }
  }
  return undefined;
}

async function packagesBehind(name: string, scratch: string): Promise<string[]> {
  const listing = await run("apt-cache", ["depends", name], scratch).catch(() => "");
  const needed = listing?.match(/(?<=Depends: )linux-(image|binary|modules)-\d\S+/g) ?? [];
  return [...needed, ...(await Promise.all(needed.map((each) => packagesBehind(each, scratch)))).flat()];
}

/** Apt checks the download against the distribution's signature, and needs no root for it. */
export async function fetchedKernel(scratch: string, tell: (news: string) => void): Promise<Kernel> {
  const choices = await Promise.all(PACKAGES.map((name) => packagesBehind(name, scratch)));
  const names = [...new Set(choices.find((each) => each.length > 0))];
  if (names.length === 0) {
    throw new HoldfastError(
      "not_found",
      `No kernel with virtiofs is installed that you can read, and apt offers none. Run \`sudo apt-get update\`, or ${NAME_ONE}.`,
    );
  }
  tell(`Fetching ${names.join(" and ")}, to unpack and not to install`);
  await run("apt-get", ["download", "-qq", "-o", "APT::Sandbox::User=root", ...names], scratch);
  for (const file of namesIn(scratch)) await unpackPackage(`./${file}`, scratch);
  return unpackedIn(`${scratch}/root`, names.join(" "));
}
