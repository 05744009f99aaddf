// What --here and --review mount.
import { lstatSync, statSync } from "node:fs";
import { type Checkout, topOver } from "../box/git/checkout.ts";
import { holdsHome, projectFolders } from "../box/git/project-folders.ts";
import { invalid } from "../support/failures.ts";
import { quoted } from "../support/text.ts";
import { warn } from "./report.ts";

// The box's own root cannot be covered.
const PLACE_OF_ROOT = "/host";

export interface Here {
  /** Where the command starts, in the box. */
  cwd: string;
  folders: { source: string; target: string }[];
  /** Undefined unless git will work on the mounted folder. */
  checkout: Checkout | undefined;
}

export function currentFolder(): string {
  try {
    return process.cwd();
  } catch {
    throw invalid("The current folder has been deleted. Change to another.");
  }
}

/** The top of the repository that a folder is in, or else the folder. A home that is kept in git is no project. */
export function projectTop(folder: string): string {
  const top = topOver(folder);
  if (!top || holdsHome(top)) return folder;
  // Anyone can put a .git in /tmp.
  const { uid } = statSync(folder);
  return statSync(top).uid === uid && lstatSync(`${top}/.git`).uid === uid ? top : folder;
}

export function findHere(allowHome: boolean): Here {
  const cwd = currentFolder();
  if (holdsHome(cwd) && !allowHome) {
    throw invalid(
      `${quoted(cwd)} holds your whole account: its keys, and the files that your shell runs. ` +
        "Change to a project's folder, or pass --allow-home.",
    );
  }
  if (cwd === "/")
    return { cwd: PLACE_OF_ROOT, folders: [{ source: cwd, target: PLACE_OF_ROOT }], checkout: undefined };

  const { sources, checkout } = projectFolders(projectTop(cwd), warn);
  return { cwd, folders: sources.map((source) => ({ source, target: source })), checkout };
}
