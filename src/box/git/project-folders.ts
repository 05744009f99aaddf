// Which of the host's folders a box needs, to work on a project.
import { existsSync } from "node:fs";
import { homedir, userInfo } from "node:os";
import { realPath } from "../../support/links.ts";
import { isWithin } from "../../support/paths.ts";
import { quoted } from "../../support/text.ts";
import { type Checkout, checkoutAt, isAcknowledged } from "./checkout.ts";

export interface ProjectFolders {
  sources: string[];
  /** Undefined unless git will work on them. */
  checkout: Checkout | undefined;
}

export function holdsHome(folder: string): boolean {
  const homes = [homedir()];
  try {
    homes.push(userInfo().homedir);
  } catch {
    // Containers often run as an id that has no entry.
  }
  return folder === "/" || homes.some((home) => isWithin(realPath(home), folder));
}

/** `top` itself, and for a linked worktree or a submodule its repository too. */
export function projectFolders(top: string, warn: (message: string) => void): ProjectFolders {
  if (!existsSync(`${top}/.git`)) return { sources: [top], checkout: undefined };
  const checkout = checkoutAt(top);
  const { commonFolder } = checkout;
  if (isWithin(commonFolder, top)) return { sources: [top], checkout };
  if (isAcknowledged(checkout) && !holdsHome(commonFolder)) return { sources: [top, commonFolder], checkout };
  warn(
    `The .git here points to ${quoted(commonFolder)}, which does not point back, so the box does not get it. ` +
      "Mount it with -v, or for a worktree that was moved run `git worktree repair`.",
  );
  return { sources: [top], checkout: undefined };
}
