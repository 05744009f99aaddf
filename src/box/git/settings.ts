// What git in a box needs of the user's own settings, which it cannot see.
import { statSync } from "node:fs";
import type { CreateOptions } from "../../api/types.ts";
import { readPlainFile } from "../../support/files.ts";
import type { Checkout } from "./checkout.ts";
import {
  formatConfig,
  readConfigs,
  readOneConfig,
  type Setting,
  usersConfigFiles,
  usersIgnoreFile,
  valuesOf,
} from "./config.ts";
import { Repository } from "./repository.ts";

// Git takes this for the system's file, which everything else outranks.
const MAIN_FILE = "/etc/holdfast/gitconfig";
const IGNORE_FILE = "/etc/holdfast/gitignore";
const BRANCHES_FILE = "/etc/holdfast/gitconfig-branches";
const SUBMODULES_FILE = "/etc/holdfast/gitconfig-submodules";
// It takes milliseconds, unless a box has left a FIFO in the repository.
const GIT_PATIENCE_MS = 5000;
const MAX_IGNORE_BYTES = 256 * 1024;
const MAX_SUBMODULE_SETTINGS = 1024;
// Each of those may repeat it, and a box may have made the repository.
const MAX_REMOTE_CHARACTERS = 1024;

// These decide what a commit holds. Signing keys, credential helpers and the like stay outside.
const CARRIED =
  /^((user|author|committer)\.(name|email)|init\.defaultbranch|core\.(autocrlf|eol|excludesfile)|pull\.(rebase|ff)|filter\.lfs\..*)$/;
const IDENTITY_VARIABLES = /^(GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL)|EMAIL)$/;

function usersSettings(folder: string, untrusted: string[]): Setting[] | Promise<Setting[]> {
  const { settings, included } = readConfigs(usersConfigFiles());
  const isPlain = included.length === 0 && statSync(folder).uid === process.geteuid?.();
  return isPlain ? settings.filter(([key]) => CARRIED.test(key)) : askGit(folder, untrusted);
}

/** It takes 10 ms, but an includeIf may choose the user's name by the folder or the remote. */
async function askGit(folder: string, untrusted: string[]): Promise<Setting[]> {
  const { uid, gid } = statSync(folder);
  const git = new Repository(folder, {
    owner: process.geteuid?.() === 0 ? { uid, gid } : undefined,
    untrusted,
    signal: AbortSignal.timeout(GIT_PATIENCE_MS),
  });
  // Without a git that works here, there is nothing to carry.
  const listing = await git
    .run(["config", "-z", "--show-scope", "--get-regexp", CARRIED.source], { asks: true })
    .catch(() => null);
  const found = Buffer.from(listing ?? "", "latin1")
    .toString()
    .matchAll(/(\w+)\0([^\n\0]*)(?:\n([^\0]*))?\0/g);
  // The repository's own are in the box already, and could name any file of the user's as one of rules.
  return [...found].flatMap(([, scope, key = "", value = "true"]): Setting[] =>
    scope === "system" || scope === "global" ? [[key, value]] : [],
  );
}

function besideRemote(url: string, remote: string): string {
  const [, steps = "", rest = ""] = /^((?:\.\.?\/)*)(.*)$/s.exec(url) ?? [];
  if (steps === "") return url;
  const names = `${remote.replace(/\/$/, "")}/`.split(/(?<=[/:])/);
  for (const _ of steps.matchAll(/\.\.\//g)) if (names.at(-1)?.endsWith("/")) names.pop();
  return names.join("") + rest;
}

/** What `git submodule init` would write to the config, which it then need not. */
function submoduleSettings({ top, commonFolder }: Checkout): Setting[] {
  const listed = readOneConfig(`${top}/.gitmodules`).slice(0, MAX_SUBMODULE_SETTINGS);
  const remote = listed.length > 0 && valuesOf(readOneConfig(`${commonFolder}/config`), "remote.origin.url")[0];
  const base = remote && remote.length <= MAX_REMOTE_CHARACTERS ? remote : top;
  return listed.flatMap(([key, value]): Setting[] => {
    if (/^submodule\..+\.url$/.test(key)) return [[key, besideRemote(value, base)]];
    return /^submodule\..+\.update$/.test(key) && !value.startsWith("!") ? [[key, value]] : [];
  });
}

function includeFor(gitFolder: string, file: string): Setting {
  return [`includeIf.gitdir:${gitFolder.replace(/[\\*?[]/g, "\\$&")}.path`, file];
}

/** For the commands that would fail at writing to a config that is read-only. */
function workarounds(checkout: Checkout): { settings: Setting[]; files: Record<string, string> } {
  const { gitFolder, commonFolder } = checkout;
  const branches: Setting[] = [
    ["branch.autoSetupMerge", "false"],
    ["push.default", "current"],
  ];
  const settings = [commonFolder, `${commonFolder}/`].map((folder) => includeFor(folder, BRANCHES_FILE));
  const files: Record<string, string> = { [BRANCHES_FILE]: formatConfig(branches) };
  const submodules = submoduleSettings(checkout);
  if (submodules.length === 0) return { settings, files };
  return {
    settings: [...settings, includeFor(gitFolder, SUBMODULES_FILE)],
    files: { ...files, [SUBMODULES_FILE]: formatConfig(submodules) },
  };
}

export interface GitUse {
  /** Where on the host the user's settings are asked for. */
  folder: string;
  /** The repository whose config the box cannot write, if any. */
  guarded: Checkout | undefined;
  /** The folders that the box can put programs in. */
  untrusted: string[];
  more: Setting[];
}

export async function gitOptions({ folder, guarded, untrusted, more }: GitUse): Promise<CreateOptions> {
  const users = await usersSettings(folder, untrusted);
  const rules = readPlainFile(usersIgnoreFile(users), MAX_IGNORE_BYTES);
  const { settings = [], files } = guarded ? workarounds(guarded) : {};
  const all: Setting[] = [
    ["include.path", "/etc/gitconfig"],
    ...users.filter(([key]) => key !== "core.excludesfile"),
    ...settings,
    ...more,
  ];
  if (rules) all.push(["core.excludesFile", IGNORE_FILE]);
  const identity = Object.entries(process.env).filter(([name]) => IDENTITY_VARIABLES.test(name));
  return {
    env: { GIT_CONFIG_SYSTEM: MAIN_FILE, ...(Object.fromEntries(identity) as Record<string, string>) },
    inlineFiles: { [MAIN_FILE]: formatConfig(all), ...files, ...(rules && { [IGNORE_FILE]: rules }) },
  };
}
