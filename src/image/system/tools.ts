// Finds what a box must see of the host for the programs on a PATH to work, and no more.
import { existsSync, lstatSync, readdirSync, statSync } from "node:fs";
import { posix } from "node:path";
import { type Hop, trace } from "../../support/links.ts";
import { isWithin, outermost } from "../../support/paths.ts";

// Each costs a box about 50 µs to start.
const MAX_TOOL_MOUNTS = 256;

// Their shims and launchers reach all over their own folder, which holds no credentials.
const MANAGER =
  /^.*?\/(\.(pyenv|rbenv|nodenv|goenv|jenv|volta|asdf|rustup|sdkman|linuxbrew)|share\/(mise|pnpm))(?=\/|$)/;
const NODE_MODULES = /^.*?\/node_modules(?=\/|$)/;
const OPT_PACKAGE = /^\/opt\/(?!s?bin(\/|$))[^/]+/;
const VERSION_NAME = /(^|[-_@])v?\d+\.\d+|^v\d+$/;
const PREFIX_PARTS = ["lib", "lib64", "libexec", "include", "share"];
// Where an installation keeps the sockets and data of its servers. A read-only mount does not stop a connect.
const LIVE_PARTS = ["var", "run", "tmp"];
// Playwright's downloads. Beside them it keeps browsers' profiles, which hold logins.
const BROWSERS = ".cache/ms-playwright";
const BROWSER_BUILD = /^(chromium|chromium_headless_shell|firefox|webkit|ffmpeg)-\d+$/;
// The box has its own of these.
const NEVER = /^\/(proc|sys|dev|etc|boot)(\/|$)|^\/(tmp|var|var\/tmp|var\/lib|run|opt|home|mnt|media|srv)?$/;

export interface Tools {
  /** Real paths of files and folders to show read-only, each in its own place. */
  mounts: { path: string; isFolder: boolean }[];
  /** The symbolic links on the way to them, which lie outside every mount. */
  links: Hop[];
  /** Folders within the mounts to cover up. */
  hidden: string[];
  /** Changes to these are what make this stale. */
  witnesses: string[];
}

function attempt<T>(call: () => T): T | undefined {
  try {
    return call();
  } catch {
    return undefined; // a PATH may name anything, and a shell passes over what it cannot use
  }
}

function isProgram(path: string): boolean {
  const stats = attempt(() => statSync(path));
  return !!stats?.isFile() && (stats.mode & 0o111) !== 0;
}

function isFolder(path: string): boolean {
  return attempt(() => lstatSync(path))?.isDirectory() ?? false;
}

class Search {
  readonly shown = new Set<string>();
  readonly links = new Map<string, string>();
  readonly #system: readonly string[];
  readonly #home: string;

  constructor(system: readonly string[], home: string) {
    this.#system = system;
    this.#home = trace(home)?.real ?? home;
  }

  isSystem(path: string): boolean {
    return this.#system.some((folder) => isWithin(path, folder));
  }

  /** A folder that holds things of every kind: the home, what is above it, and its general-purpose folders. */
  #isShared(path: string): boolean {
    const general = [".local", ".local/share", ".config", ".cache"].map((name) => posix.join(this.#home, name));
    return NEVER.test(path) || isWithin(this.#home, path) || general.includes(path);
  }

  /** `strays`: it leads out of a node_modules, where any package, or any box that had the project, can put links. */
  #follow(path: string): { real: string; strays: boolean } {
    const { real, hops } = trace(path) ?? { real: "/", hops: [] };
    for (const [link, target] of hops) this.links.set(link, target);
    return { real, strays: hops.some(([link]) => !isWithin(real, NODE_MODULES.exec(link)?.[0] ?? "/")) };
  }

  #show(path: string): boolean {
    if (!existsSync(path) || this.#isShared(trace(path)?.real ?? "/")) return false;
    const { real } = this.#follow(path);
    if (!this.isSystem(real)) this.shown.add(real);
    return true;
  }

  /** Shows the installation that a folder of programs belongs to. Returns false if it seems to belong to none. */
  #showInstallation(folder: string): boolean {
    const known = (MANAGER.exec(folder) ?? OPT_PACKAGE.exec(folder) ?? NODE_MODULES.exec(folder))?.[0];
    if (known) return this.#show(known);
    if (!/\/s?bin$/.test(folder)) return VERSION_NAME.test(posix.basename(folder)) && this.#show(folder);

    const prefix = posix.dirname(folder);
    const isWhole = ["pyvenv.cfg", "conda-meta", "pkg/tool"].some((mark) => existsSync(`${prefix}/${mark}`));
    if ((isWhole || VERSION_NAME.test(posix.basename(prefix))) && this.#show(prefix)) return true;
    // ~/lib and ~/share are a person's own, and have nothing to do with ~/bin.
    for (const part of isWithin(this.#home, prefix) ? [] : PREFIX_PARTS) {
      // A link here could lead anywhere, and a box may have made it.
      if (isFolder(`${prefix}/${part}`)) this.#show(`${prefix}/${part}`);
    }
    return this.#show(folder);
  }

  #addProgram(path: string): void {
    const { real, strays } = this.#follow(path);
    if (this.isSystem(real)) return;
    const folder = posix.dirname(real);
    if (strays || !this.#showInstallation(folder)) {
      this.#show(real);
    } else if (existsSync(`${folder}/../pyvenv.cfg`) && isProgram(`${folder}/python`)) {
      // A virtual environment's interpreter is a link out of it.
      this.#showInstallation(posix.dirname(this.#follow(`${folder}/python`).real));
    }
  }

  addBrowsers(folder: string): void {
    for (const name of attempt(() => readdirSync(folder)) ?? []) {
      if (BROWSER_BUILD.test(name) && isFolder(`${folder}/${name}`)) this.#show(`${folder}/${name}`);
    }
  }

  addPathEntry(entry: string): void {
    const children = attempt(() => readdirSync(entry, { withFileTypes: true })) ?? [];
    if (!children.some(({ name }) => isProgram(`${entry}/${name}`))) return;
    const { real: folder, strays } = this.#follow(entry);
    if (strays || this.#isShared(folder)) return;
    // Whoever names a folder on PATH vouches for that folder, and not for wherever a link there now leads.
    const isNamed = folder === posix.resolve(entry);
    const isShown = this.isSystem(folder) || this.#showInstallation(folder) || (isNamed && this.#show(folder));

    for (const child of children) {
      const path = `${folder}/${child.name}`;
      if (child.name === "rustup") this.#show(posix.join(this.#home, ".rustup"));
      if ((!isShown || child.isSymbolicLink()) && isProgram(path)) this.#addProgram(path);
    }
  }
}

/** `system` lists the folders that the box sees anyway. */
export function findTools(
  entries: readonly string[],
  system: readonly string[],
  home: string,
  withheld: readonly string[] = [],
): Tools {
  const search = new Search(system, home);
  for (const entry of new Set(entries)) search.addPathEntry(entry);
  const browsers = posix.join(home, BROWSERS);
  search.addBrowsers(browsers);

  const isLent = (path: string) => !withheld.some((folder) => isWithin(path, folder) || isWithin(folder, path));
  const shown = outermost([...search.shown].filter(isLent));
  if (shown.length > MAX_TOOL_MOUNTS) {
    process.emitWarning(`PATH leads to over ${MAX_TOOL_MOUNTS} places. Boxes see only the first ${MAX_TOOL_MOUNTS}.`);
  }
  const mounts = shown.slice(0, MAX_TOOL_MOUNTS).map((path) => ({ path, isFolder: isFolder(path) }));
  const isCovered = (path: string) =>
    search.isSystem(path) || /^\/(proc|sys|dev|etc)\//.test(path) || mounts.some((mount) => isWithin(path, mount.path));
  const links = [...search.links].filter(([link]) => !isCovered(link) && isLent(link));
  const prefixes = ["/usr/local", ...mounts.flatMap((mount) => (mount.isFolder ? [mount.path] : []))].filter(
    (path) => !path.endsWith("/node_modules"),
  );
  return {
    mounts,
    links,
    hidden: prefixes.flatMap((prefix) => LIVE_PARTS.map((part) => `${prefix}/${part}`)).filter(isFolder),
    witnesses: [...new Set([...entries, browsers, ...links.map(([link]) => link), ...prefixes])],
  };
}
