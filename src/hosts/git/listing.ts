// The worktrees of a repository.
import { HoldfastError } from "../../api/errors.ts";
import type { WorktreeView } from "../../api/operations/all.ts";
import { SECOND_MS } from "../../support/durations.ts";
import { errorCode } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { type Git, type Job, nonsense } from "./git.ts";
import { uncommitted } from "./status.ts";

// Each costs a listing two commands.
export const MAX_WORKTREES = 200;
// One worktree that is huge, or on a disk that hangs, should not hold up the list of the others.
const COUNTING_TIMEOUT_MS = 10 * SECOND_MS;

// Before 2.36 git cannot end these lines with NULs, so a path is whatever comes before the lines that follow one.
const RECORD =
  /^(\/.*?)\n(?:bare|HEAD ([0-9a-f]{40,64})(?:\nbranch ([^\n]+)|\ndetached)?)(?:\n(?:locked|prunable)[^\n]*)*$/s;
const MAX_RECORD_CHARACTERS = 8192;

export interface Worktree {
  /** The folder of its repository. */
  repository: string;
  path: string;
  branch: string | null;
  head: string | null;
  isMain: boolean;
  /** The main one of a bare repository, which has no files. */
  isBare: boolean;
}

/** As git has them, with the main one first. */
export async function recordedWorktrees(git: Git, job: Job): Promise<Worktree[]> {
  const output = await git.output(job, ["worktree", "list", "--porcelain"]);
  const records = `\n\n${output.replace(/\n\n$/, "")}`.split("\n\nworktree ").slice(1);
  if (records.length === 0) throw nonsense(job);
  if (records.length > MAX_WORKTREES) {
    const wayOut = "Remove some with `git worktree remove` or `git worktree prune`.";
    throw new HoldfastError("limit_exceeded", `Cannot ${job.action}: there are over ${MAX_WORKTREES}. ${wayOut}`);
  }
  return records.map((record, index) => {
    const [, path, head, ref] = (record.length <= MAX_RECORD_CHARACTERS && RECORD.exec(record)) || [];
    if (!path) throw nonsense(job);
    return {
      repository: job.folder,
      path,
      branch: ref?.replace(/^refs\/heads\//, "") ?? null,
      head: head && /[^0]/.test(head) ? head : null,
      isMain: index === 0,
      isBare: head === undefined,
    };
  });
}

/** Those that have files. */
export async function worktreesOf(git: Git, repository: string): Promise<Worktree[]> {
  const job = { action: `list the worktrees of ${quoted(repository)}`, folder: repository };
  const recorded = await recordedWorktrees(git, job).catch(async (error) => {
    if (errorCode(error) !== "conflict" || (await git.exists(repository))) throw error;
    const wayOut = "Put it back, or forget it with `holdfast repo rm`.";
    throw new HoldfastError("conflict", `The folder of the repository ${quoted(repository)} has gone. ${wayOut}`);
  });
  // Where .git is a file, as in a submodule, git gives the folder that it names for the main worktree's.
  return recorded.filter(({ isBare }) => !isBare).map((each) => (each.isMain ? { ...each, path: repository } : each));
}

async function commitsAhead(git: Git, { repository, head, isMain }: Worktree): Promise<number | null> {
  if (isMain || !head) return 0;
  const job = { action: "count commits", folder: repository, timeoutMs: COUNTING_TIMEOUT_MS };
  const count = await git.output(job, ["rev-list", "--count", "--ignore-missing", head, "^HEAD", "--"]);
  return /^\d{1,9}\n$/.test(count) ? Number(count) : null;
}

/** A count that git cannot give is null. A machine that has gone is an error. */
export async function describeWorktree(git: Git, worktree: Worktree): Promise<Omit<WorktreeView, "repository">> {
  const { path, branch, head, isMain } = worktree;
  const [changed, ahead] = await Promise.all([
    uncommitted(git, path, { timeoutMs: COUNTING_TIMEOUT_MS }).catch(() => null),
    commitsAhead(git, worktree).catch(() => null),
  ]);
  const isMissing = !changed && !(await git.exists(path));
  return { path, branch, head, is_main: isMain, is_missing: isMissing, changed_files: changed?.length ?? null, ahead };
}
