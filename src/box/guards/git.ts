// The paths in writable mounts through which a box could have the host's git run a program.
import { accessSync, constants, type Dirent, lstatSync, readdirSync } from "node:fs";
import { posix } from "node:path";
import { HoldfastError } from "../../api/errors.ts";
import { BOX_IDS } from "../../keeper/id-map.ts";
import { errorCode } from "../../support/failures.ts";
import { realPath, trace } from "../../support/links.ts";
import { isWithin } from "../../support/paths.ts";
import { quoted } from "../../support/text.ts";
import { checkoutAt, claimedTop, commonFolderOf, isGitFolder, pointerIn, topOver } from "../git/checkout.ts";
import { readConfigs, readOneConfig, settingPath, usersConfigFiles, usersIgnoreFile, valuesOf } from "../git/config.ts";
import { holdsHome } from "../git/project-folders.ts";
import type { Guard } from "./guard.ts";

// In each mount, nearest first. A folder takes about 20 µs, at every start.
const MAX_FOLDERS_SEARCHED = 400;
// Each takes about six mounts, and two descriptors.
const MAX_GIT_FOLDERS = 256;
const MAX_HOOKS = 256;
const MAX_MODULE_FOLDERS = 16 * MAX_GIT_FOLDERS;
const GITS_OWN = ["objects", "refs", "logs", "hooks", "info", "worktrees", "modules", "lfs", "rr-cache"];

/** Git reads both as if the file were not there. */
export const STAND_INS = { commondir: "./\n", config: "# Holdfast keeps this name from a box while that runs.\n" };

function stateOf(path: string): "there" | "missing" | "shut" {
  try {
    return lstatSync(path, { throwIfNoEntry: false }) ? "there" : "missing";
  } catch (error) {
    return errorCode(error) === "EACCES" ? "shut" : "missing";
  }
}

function exists(path: string): boolean {
  return stateOf(path) !== "missing";
}

function isReadOnlyForCaller(folder: string): boolean {
  try {
    accessSync(folder, constants.W_OK);
    return false;
  } catch (error) {
    return errorCode(error) === "EACCES";
  }
}

/** A box can change the mode of what is the caller's, or a subordinate id's. Those lie above the machine's accounts. */
function mayBeBoxes(path: string): boolean {
  const { uid } = lstatSync(path);
  return uid === process.geteuid?.() || uid >= BOX_IDS;
}

function tooMany(): HoldfastError {
  return new HoldfastError(
    "limit_exceeded",
    `The writable mounts hold over ${MAX_GIT_FOLDERS} git repositories, submodules and worktrees, which are too many ` +
      "to guard. Mount less, mount it read-only or for review, or pass --writable-git.",
  );
}

class Search {
  readonly guards = new Map<string, Guard>();
  readonly #writable: readonly string[];
  readonly #tops = new Set<string>();
  readonly #gitFolders = new Set<string>();
  readonly #users = readConfigs(usersConfigFiles());

  constructor(writable: readonly string[]) {
    this.#writable = writable;
  }

  #isWritable(path: string): boolean {
    return this.#writable.some((source) => isWithin(path, source));
  }

  #add(path: string, standIn?: Guard["standIn"]): void {
    if (this.#isWritable(path) && !this.guards.get(path)?.standIn)
      this.guards.set(path, { path, action: "protect", standIn });
  }

  /** Protects the links on the way, and gives where they lead. */
  #follow(path: string): string {
    const { real = path, hops = [] } = trace(path) ?? {};
    for (const [link] of hops) this.#add(link);
    return real;
  }

  #protect(path: string, standIn?: Guard["standIn"]): void {
    const real = this.#follow(path);
    const parent = posix.dirname(real);
    if (!this.#isWritable(real)) return;
    if (stateOf(real) === "shut") this.#keepShut(parent);
    else if (standIn && this.#isWritable(parent) && !exists(parent)) this.#protect(parent, "folder");
    else if (standIn && !exists(real) && isReadOnlyForCaller(parent)) this.#keepShut(parent);
    else if (standIn || exists(real)) this.#add(real, standIn);
  }

  /** An earlier box may have shut a folder to hide what is in it, and this one could open it again. */
  #keepShut(folder: string): void {
    if (!this.#writable.includes(folder)) this.#protect(folder);
    else if (mayBeBoxes(folder)) {
      throw new HoldfastError(
        "permission_denied",
        `Cannot guard git's files in ${quoted(folder)}, which is shut. Make it yours and ` +
          `open it (chmod u+rwx), or mount it read-only.`,
      );
    }
  }

  #list(folder: string): Dirent[] {
    try {
      return readdirSync(folder, { withFileTypes: true });
    } catch (error) {
      if (errorCode(error) === "EACCES") this.#keepShut(folder);
      return [];
    }
  }

  #protectHooks(folder: string): void {
    this.#protect(folder, "folder");
    const links = this.#list(folder).filter((entry) => entry.isSymbolicLink());
    // Git passes over the stand-in for a script that is missing, as that cannot be run.
    for (const { name } of links.slice(0, MAX_HOOKS)) this.#protect(`${folder}/${name}`, { text: STAND_INS.config });
  }

  /** Hooks run in `top`, which is where a relative hooksPath starts. */
  #protectNamed(configFiles: string[], top: string): void {
    const { settings, included } = readConfigs(configFiles);
    for (const path of included) this.#protect(path, { text: STAND_INS.config });
    for (const value of valuesOf([...this.#users.settings, ...settings], "core.hookspath")) {
      // Husky's hooks do nothing but run the scripts in the folder above them.
      this.#protectHooks(settingPath(value, top).replace(/(?<=\/\.husky)\/_$/, ""));
    }
  }

  #addWorkTree(top: string): void {
    if (this.#tops.has(top)) return;
    if (this.#tops.add(top).size > MAX_GIT_FOLDERS) throw tooMany();
    const pointer = pointerIn(`${top}/.git`, "gitdir: ");
    if (pointer) this.#protect(`${top}/.git`);
    this.#follow(pointer ?? `${top}/.git`);
    const { gitFolder, commonFolder } = checkoutAt(top);
    this.#addGitFolder(gitFolder);
    this.#protectNamed([`${commonFolder}/config`, `${gitFolder}/config.worktree`], top);
  }

  #addGitFolder(folder: string): void {
    if (this.#gitFolders.has(folder) || !this.#isWritable(folder)) return;
    if (this.#gitFolders.add(folder).size > MAX_GIT_FOLDERS) throw tooMany();
    // Whatever else it is, the box must not put a git folder in its place.
    if (this.#list(folder).length === 0) {
      this.#protect(folder, "folder");
      return;
    }
    const [common, top] = [commonFolderOf(folder), claimedTop(folder)];
    // Beside a commondir git ignores core.worktree, which must then not be what leads to the work tree.
    const isRedirected = top !== undefined && folder !== `${top}/.git` && posix.basename(folder) === ".git";
    this.#protect(`${folder}/commondir`, isRedirected ? undefined : { text: STAND_INS.commondir });
    this.#protect(`${folder}/config.worktree`, { text: STAND_INS.config });
    this.#protect(`${folder}/gitdir`);
    if (common === folder) this.#protectRepository(folder);
    else this.#addGitFolder(common);
    this.#addModules(`${folder}/modules`);
    if (top && this.#isWritable(top) && exists(`${top}/.git`)) this.#addWorkTree(top);
  }

  #protectRepository(folder: string): void {
    const config = `${folder}/config`;
    this.#protect(config, { text: STAND_INS.config });
    // `git submodule update` writes core.worktree to a submodule's config each time, and stops if it cannot.
    const guard = this.guards.get(config);
    if (guard && folder.includes("/modules/") && claimedTop(folder)) guard.action = "copy";
    this.#protectHooks(`${folder}/hooks`);
    for (const { name } of this.#list(`${folder}/worktrees`)) {
      const gitFolder = this.#follow(`${folder}/worktrees/${name}`);
      const top = claimedTop(gitFolder);
      // To the box, a worktree that it cannot see has been deleted, and git would prune it.
      if (top && this.#isWritable(top)) this.#addGitFolder(gitFolder);
      else this.#protect(gitFolder);
    }
  }

  /** A submodule's name may have slashes in it. */
  #addModules(modules: string): void {
    const folders = [modules];
    for (const folder of folders) {
      const entries = this.#list(folder);
      const isModule =
        folder !== modules && entries.some((entry) => /^(config|HEAD)$/.test(entry.name) && !entry.isDirectory());
      if (isModule) this.#addGitFolder(this.#follow(folder));
      // A box can put a HEAD in a folder that only leads to others.
      const inner = entries.filter((entry) => entry.isDirectory() && !(isModule && GITS_OWN.includes(entry.name)));
      if (inner.length + folders.length > MAX_MODULE_FOLDERS) throw tooMany();
      folders.push(...inner.map(({ name }) => `${folder}/${name}`));
    }
  }

  /** Those that have a .git folder of their own are not in `modules`, and may lie beyond the search. */
  #addListedSubmodules(top: string): void {
    const paths = readOneConfig(`${top}/.gitmodules`).filter(([key]) => /^submodule\..*\.path$/s.test(key));
    for (const [, path] of paths.slice(0, MAX_GIT_FOLDERS)) {
      const inner = realPath(posix.resolve(top, path));
      if (this.#isWritable(inner) && exists(`${inner}/.git`)) this.#addWorkTree(inner);
    }
  }

  /** A repository of dotfiles holds these. */
  addUsersFiles(): void {
    const { settings, included } = this.#users;
    // Whoever mounts their home has handed over the account, and wants no stand-ins all over it.
    const standIn = this.#writable.some(holdsHome) ? undefined : { text: STAND_INS.config };
    for (const path of [...usersConfigFiles(), ...included, usersIgnoreFile(settings)])
      this.#protect(posix.resolve(path), standIn);
    for (const path of valuesOf(settings, "core.hookspath").filter((value) => /^~?\//.test(value)))
      this.#protectHooks(settingPath(path, "/"));
  }

  addMount(source: string): void {
    // A repository above it can have its hooks in it.
    const top = topOver(posix.dirname(source));
    if (top) this.#addWorkTree(top);
    const folders = [source];
    for (const folder of folders) {
      const entries = this.#list(folder);
      const has = (name: string) => entries.some((entry) => entry.name === name);
      if (has(".git")) this.#addWorkTree(folder);
      if (has(".gitmodules")) this.#addListedSubmodules(folder);
      const isBare = has("objects") && isGitFolder(folder);
      if (isBare) {
        this.#addGitFolder(folder);
        this.#protectNamed([`${folder}/config`], folder);
      }
      const passedOver = isBare ? GITS_OWN : [".git", "node_modules"];
      for (const entry of entries) {
        const isSearched = entry.isDirectory() && !passedOver.includes(entry.name);
        if (isSearched && folders.length < MAX_FOLDERS_SEARCHED)
          folders.push(`${folder === "/" ? "" : folder}/${entry.name}`);
      }
    }
  }
}

/** `writable` are real paths. */
export function gitGuards(writable: readonly string[]): Guard[] {
  if (writable.length === 0) return [];
  const search = new Search(writable);
  search.addUsersFiles();
  for (const source of writable) search.addMount(source);
  return [...search.guards.values()];
}
