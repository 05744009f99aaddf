// Asks the origin's own git, in the origin, what it tracks. The other box's .git may hold anything.
import { HoldfastError } from "../../../api/errors.ts";
import type { ExecOptions, Process } from "../../../api/types.ts";
import { ignore } from "../../../support/async.ts";
import { foldersOver, shown, textOf } from "../names.ts";
import type { Budget } from "./limits.ts";

const LONGEST_LISTING_MS = 60_000;

export type Exec = (command: string[], options: ExecOptions) => Promise<Process>;

/** The files under an absolute folder and the folders that hold them, from there. None without git or a repository. */
export async function trackedIn(exec: Exec, folder: string, isTop: boolean, budget: Budget): Promise<Set<string>> {
  // Git before 2.38 takes no safe.directory from its arguments, but does not ask who owns a repository that is named.
  const named = isTop ? ["--git-dir=.git", "--work-tree=."] : [];
  const command = ["git", "-C", textOf(folder), "-c", "safe.directory=*", ...named, "ls-files", "-z"];
  const git = await exec(command, { cwd: "/", timeoutMs: LONGEST_LISTING_MS });
  try {
    git.stderr.on("error", ignore).resume();
    let listing = "";
    for await (const chunk of git.stdout) {
      budget.spend("nameBytes", chunk.length, folder);
      listing += chunk.toString("latin1");
    }
    const { exitCode, signal, timedOut } = await git.wait();
    if (signal || timedOut) {
      throw new HoldfastError(
        "command_failed",
        `Git ${timedOut ? "timed out" : "was killed"} while listing ${shown(folder)} in the image. Try again, or give ` +
          "the box more memory and CPU.",
      );
    }
    const files = exitCode === 0 ? listing.split("\0").slice(0, -1) : [];
    return new Set([...files, ...foldersOver(files)]);
  } finally {
    git.detach();
  }
}
