// Makes a worktree, and its branch.
import { posix } from "node:path";
import { HoldfastError } from "../../api/errors.ts";
import { ignore } from "../../support/async.ts";
import { MINUTE_MS } from "../../support/durations.ts";
import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { failure, type Git, isObjectId, type Job, lastWords, linesIn, oneLine } from "./git.ts";
import { MAX_WORKTREES, type Worktree, worktreesOf } from "./listing.ts";

// A checkout may fetch large files, and runs a hook.
const CHECKOUT_TIMEOUT_MS = 10 * MINUTE_MS;

export interface WorktreeRequest {
  branch: string;
  base?: string | undefined;
  path?: string | undefined;
}

/** Where a repository's worktrees go unless told. */
export function usualFolder(repository: string): string {
  const isHidden = /^\.(git|bare)$/.test(posix.basename(repository));
  return `${isHidden ? posix.dirname(repository) : repository.replace(/\.git$/, "")}.worktrees`;
}

async function checkBranchName(git: Git, job: Job, branch: string): Promise<void> {
  // Git takes these for the last part of a ref, but reads them as something else wherever a branch is named.
  const isSpecial = /^(-|@$|HEAD$)/.test(branch);
  if (!isSpecial && (await git.attempt(job, ["check-ref-format", `refs/heads/${branch}`])).exitCode !== 1) return;
  throw invalid(`${quoted(branch)} cannot be a branch's name. Use one such as "fix/login", with no spaces.`);
}

async function commitOf(git: Git, job: Job, base: string | undefined): Promise<string> {
  if (base?.startsWith("-")) throw invalid(`${quoted(base)} is no branch, tag or commit.`);
  const { stdout } = await git.attempt(job, ["rev-parse", "--quiet", "--verify", `${base ?? "HEAD"}^{commit}`]);
  if (isObjectId(oneLine(stdout))) return oneLine(stdout);
  throw base === undefined
    ? new HoldfastError("conflict", `Cannot ${job.action}: the repository has no commit to start from. Make one first.`)
    : new HoldfastError("not_found", `Cannot ${job.action}: there is no commit ${quoted(base)}. Fetch it first.`);
}

/** Returns whether it was made. One that a single remote has is followed, as `git switch` would have it. */
async function provideBranch(git: Git, job: Job, { branch, base }: WorktreeRequest): Promise<boolean> {
  const own = `refs/heads/${branch}`;
  const refs = linesIn(await git.output(job, ["for-each-ref", "--format=%(refname)", own, `refs/remotes/*/${branch}`]));
  if (refs.includes(own)) {
    if (base === undefined) return false;
    throw new HoldfastError(
      "already_exists",
      `There is a branch ${quoted(branch)} already. Leave out the base to use it as it is, or choose another name.`,
    );
  }
  const [remote, another] = refs.filter((ref) => ref.startsWith("refs/remotes/"));
  const follows = base === undefined && remote && !another;
  const start = follows ? remote : await commitOf(git, job, base);
  await git.output(job, ["branch", follows ? "--track" : "--no-track", "--", branch, start]);
  return true;
}

export async function createWorktree(git: Git, repository: string, request: WorktreeRequest): Promise<Worktree> {
  const { branch } = request;
  const job = { action: `make a worktree for ${quoted(branch)}`, folder: repository };
  const [before, path] = await Promise.all([
    worktreesOf(git, repository),
    git.absolute(request.path ?? `${usualFolder(repository)}/${branch}`),
    checkBranchName(git, job, branch),
  ]);
  const onBranch = (worktrees: Worktree[]) => worktrees.find((each) => each.branch === branch);
  const holder = onBranch(before);
  if (holder) {
    const message = `The branch ${quoted(branch)} is checked out in ${quoted(holder.path)}. Choose another.`;
    throw new HoldfastError("already_exists", message);
  }
  if (before.length + 1 >= MAX_WORKTREES) {
    throw new HoldfastError("limit_exceeded", `Cannot ${job.action}: there are ${before.length}. Remove some.`);
  }

  const isNew = await provideBranch(git, job, request);
  const checkout = { ...job, timeoutMs: CHECKOUT_TIMEOUT_MS, runsHooks: true };
  const result = await git.attempt(checkout, ["worktree", "add", "--", path, branch]);
  const made = onBranch(await worktreesOf(git, repository));
  if (made && result.exitCode === 0) return made;
  if (made) {
    const message = `${quoted(made.path)} is there, but its post-checkout hook failed: ${lastWords(result)}`;
    throw new HoldfastError("conflict", message);
  }
  if (isNew) await git.attempt(job, ["branch", "-D", "--", branch]).catch(ignore);
  if (/' already exists|could not create/.test(result.stderr)) {
    const isTaken = result.stderr.includes("' already exists");
    const why = isTaken ? "something else is there" : "it cannot be made";
    const message = `Cannot ${job.action} in ${quoted(path)}: ${why}. Give it another path.`;
    throw new HoldfastError(isTaken ? "already_exists" : "conflict", message);
  }
  throw failure(job, result);
}
