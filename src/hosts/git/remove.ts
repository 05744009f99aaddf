// Removes a worktree, unless work would go with it.
import { posix } from "node:path";
import { HoldfastError } from "../../api/errors.ts";
import { ignore } from "../../support/async.ts";
import { MINUTE_MS } from "../../support/durations.ts";
import { errorMessage, invalid } from "../../support/failures.ts";
import { isWithin } from "../../support/paths.ts";
import { quoted } from "../../support/text.ts";
import { usualFolder } from "./create.ts";
import { failure, type Git, type Job, linesIn } from "./git.ts";
import type { Worktree } from "./listing.ts";
import { listed, lossesOf } from "./losses.ts";

const REMOVAL_TIMEOUT_MS = 5 * MINUTE_MS;
// These stay, even when the main worktree is on a branch that has all of their commits.
const TRUNKS = ["refs/heads/main", "refs/heads/master"];

export interface Removal {
  force: boolean;
  /** The folders of all the worktrees that are known on its machine. */
  neighbours: string[];
  /** The names of those that were started in it, and have not exited. */
  terminals: string[];
}

async function refuseLosses(git: Git, worktree: Worktree, { neighbours, terminals }: Removal): Promise<void> {
  const refusal = `The worktree ${quoted(worktree.path)} was not removed.`;
  const losses = await lossesOf(git, worktree, neighbours).catch((error) => {
    if (!(error instanceof HoldfastError)) throw error;
    throw new HoldfastError(error.code, `${refusal} ${errorMessage(error)}`);
  });
  const lost = losses.length > 0 ? ` It has:\n${losses.map((loss) => `- ${loss}\n`).join("")}` : " ";
  const [users] = listed(terminals, "terminal");
  if (users) throw new HoldfastError("in_use", `${refusal} It is in use by ${users}.${lost}Close them, or force it.`);
  if (losses.length === 0) return;
  const kept = worktree.branch === null ? "" : ", which keeps the branch";
  throw new HoldfastError("conflict", `${refusal}${lost}Commit and merge or push what matters, or force it${kept}.`);
}

/** Only if the main worktree's HEAD has all of it. Returns whether it was deleted. */
async function deleteMergedBranch(git: Git, job: Job, branch: string): Promise<boolean> {
  const ref = `refs/heads/${branch}`;
  if (TRUNKS.includes(ref)) return false;
  const merged = await git.output(job, ["for-each-ref", "--merged=HEAD", "--format=%(HEAD)%(refname)", ref]);
  // A bare repository's own HEAD has a star in the place of that space.
  return linesIn(merged).includes(` ${ref}`) && (await git.attempt(job, ["branch", "-D", "--", branch])).exitCode === 0;
}

/** Those that were made on the way to it, as far as they are empty now. */
async function removeEmptyFolders(git: Git, job: Job, { repository, path }: Worktree): Promise<void> {
  const folders: string[] = [];
  for (let up = posix.dirname(path); isWithin(up, usualFolder(repository)); up = posix.dirname(up)) folders.push(up);
  if (folders.length > 0) await git.script(job, 'rmdir "$@"', folders);
}

/** Returns whether its branch went too. */
export async function removeWorktree(git: Git, worktree: Worktree, removal: Removal): Promise<boolean> {
  const { repository, path, branch, isMain } = worktree;
  const { force } = removal;
  if (isMain) {
    throw invalid(`${quoted(path)} is the repository's own folder, which is never removed. \`repo rm\` forgets it.`);
  }
  if (!force) await refuseLosses(git, worktree, removal);

  const job = { action: `remove the worktree ${quoted(path)}`, folder: repository, timeoutMs: REMOVAL_TIMEOUT_MS };
  const remove = (...flags: string[]) => git.attempt(job, ["worktree", "remove", ...flags, "--", path]);
  // Unforced, git looks once more, and so sees what an agent has written since. But it refuses any submodule.
  let result = await (force ? remove("--force", "--force") : remove());
  if (!force && result.stderr.includes("containing submodules")) result = await remove("--force");
  if (result.stderr.includes("a locked working tree")) {
    throw new HoldfastError(
      "conflict",
      `Cannot ${job.action}: it is locked. Run \`git worktree unlock\`, or force it.`,
    );
  }
  if (result.exitCode !== 0) throw failure(job, result);

  const [isDeleted] = await Promise.all([
    !force && branch !== null && deleteMergedBranch(git, job, branch).catch(() => false),
    removeEmptyFolders(git, job, worktree).catch(ignore),
  ]);
  return isDeleted;
}
