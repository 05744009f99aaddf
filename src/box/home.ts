import { lstatSync, mkdirSync, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { resolve } from "node:path";
import { HoldfastError } from "../api/errors.ts";
import { errorMessage, explained, unless } from "../support/failures.ts";
import { quoted } from "../support/text.ts";

const OWN_FOLDERS = [
  "agents",
  "bin",
  "boxes",
  "headless",
  "images",
  "keys",
  "layers",
  "orgs",
  "presets",
  "providers",
  "records",
  "ssh",
  "supervisor",
  "trusted",
  "vm",
  "volumes",
];

export function defaultHome(): string {
  const { HOLDFAST_HOME, XDG_DATA_HOME } = process.env;
  if (HOLDFAST_HOME) return resolve(HOLDFAST_HOME);
  return `${XDG_DATA_HOME?.startsWith("/") ? XDG_DATA_HOME : `${homedir()}/.local/share`}/holdfast`;
}

/** Makes the home if need be, and returns its real path. */
export function openHome(path: string): string {
  let home: string;
  try {
    home = unless(["ENOENT"], () => realpathSync.native(path)) ?? makeHome(path);
  } catch (error) {
    const cause = errorMessage(explained(`use ${quoted(path)} for Holdfast's state`, error));
    throw new HoldfastError("io", `${cause} Set HOLDFAST_HOME to a folder that you can write to.`, { cause: error });
  }
  const stats = statSync(home);
  if (!stats.isDirectory()) {
    throw new HoldfastError("io", `${quoted(home)} is not a folder. Move it, or set HOLDFAST_HOME to a folder.`);
  }
  if (stats.uid !== 0) checkOwn(home, stats.uid);
  // In a folder that others may write to, someone could have got there first.
  for (const name of stats.mode & 0o022 ? OWN_FOLDERS : []) {
    unless(["EEXIST", "EACCES", "EROFS"], () => mkdirSync(`${home}/${name}`, 0o700));
    const owner = lstatSync(`${home}/${name}`, { throwIfNoEntry: false })?.uid;
    if (owner !== undefined) checkOwn(`${home}/${name}`, owner);
  }
  return home;
}

/** Another owner could swap the keeper for any program. */
function checkOwn(path: string, owner: number): void {
  if (owner === process.geteuid?.()) return;
  throw new HoldfastError(
    "permission_denied",
    `${quoted(path)} belongs to another user. Run Holdfast as that user, or set HOLDFAST_HOME to a folder of your own.`,
  );
}

function makeHome(path: string): string {
  mkdirSync(path, { recursive: true, mode: 0o700 });
  return realpathSync.native(path);
}
