// What would be lost with a worktree. Whatever git cannot tell is an error.
import { isWithin } from "../../support/paths.ts";
import { quoted } from "../../support/text.ts";
import { failure, type Git, type Job, linesIn, tooLarge } from "./git.ts";
import type { Worktree } from "./listing.ts";
import { uncommitted } from "./status.ts";

const MOST_NAMED = 10;
const MOST_COUNTED_COMMITS = 1000;
// A commit with no subject still has a line.
const LOG = ["log", "--no-show-signature", "--format=%h %s", `--max-count=${MOST_COUNTED_COMMITS}`];

/** By what each leaves in the worktree's own git folder. */
const OPERATIONS = {
  MERGE_HEAD: "a merge",
  "rebase-merge": "a rebase",
  "rebase-apply": "a rebase or `git am`",
  CHERRY_PICK_HEAD: "a cherry-pick",
  REVERT_HEAD: "a revert",
  sequencer: "a series of picks",
  BISECT_LOG: "a bisection",
};

// A submodule's repository is in there too, so even its stash goes with the worktree.
const SURVEY = `
own=$(git rev-parse --absolute-git-dir)
for name do if [ -e "$own/$name" ]; then echo "has $name"; fi; done
[ ! -e "$own/modules" ] || git submodule --quiet foreach --recursive \\
  'git log --no-show-signature --format="commit %h %s" --ignore-missing HEAD refs/stash --branches --not --remotes --'
`;

/** Such as `2 untracked files: "a", "b"`, or nothing if there are none. */
export function listed(names: string[], one: string, several = `${one}s`): string[] {
  if (names.length === 0) return [];
  const more = names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : "";
  const shown = names.slice(0, MOST_NAMED).map(quoted).join(", ");
  return [`${names.length} ${names.length === 1 ? one : several}: ${shown}${more}`];
}

async function unmergedCommits(git: Git, job: Job, { repository, head, branch }: Worktree): Promise<string[]> {
  if (!head) return [];
  const elsewhere = [...(branch === null ? [] : [`--exclude=${branch}`]), "--branches", "--remotes"];
  const commits = linesIn(
    await git.output({ ...job, folder: repository }, [...LOG, head, "--not", ...elsewhere, "--"]),
  );
  const where = `on no other branch and no remote${commits.length < MOST_COUNTED_COMMITS ? "" : ", at least"}`;
  return listed(commits, `commit that is ${where}`, `commits that are ${where}`);
}

async function lossesInFolder(git: Git, job: Job): Promise<string[]> {
  const [files, survey] = await Promise.all([
    uncommitted(git, job.folder),
    git.script(job, SURVEY, Object.keys(OPERATIONS)),
  ]);
  if (survey.exitCode !== 0) throw failure(job, survey);
  if (survey.truncated) throw tooLarge(job);
  const lines = linesIn(survey.stdout);
  const paths = (...kinds: string[]) => files.filter(({ kind }) => kinds.includes(kind)).map(({ path }) => path);
  const inSubmodules = lines.flatMap((line) => /^commit (.*)/.exec(line)?.[1] ?? []);
  return [
    ...Object.entries(OPERATIONS).flatMap(([name, what]) =>
      lines.includes(`has ${name}`) ? `${what} in progress` : [],
    ),
    ...listed(paths("changed", "conflicted"), "uncommitted change"),
    ...listed(paths("untracked", "repository"), "untracked file"),
    ...listed(inSubmodules, "unpushed commit in a submodule", "unpushed commits in submodules"),
  ];
}

/** A line for each kind. `neighbours` are all the folders of worktrees and repositories that are known. */
export async function lossesOf(git: Git, worktree: Worktree, neighbours: string[]): Promise<string[]> {
  const { path } = worktree;
  const job = { action: `tell what would be lost with ${quoted(path)}`, folder: path };
  const [inFolder, commits] = await Promise.all([
    git.exists(path).then((isThere) => (isThere ? lossesInFolder(git, job) : [])),
    unmergedCommits(git, job, worktree),
  ]);
  // In an ignored folder, git would not notice them.
  const inside = neighbours.filter((other) => other !== path && isWithin(other, path));
  return [...inFolder, ...commits, ...listed(inside, "other worktree inside it", "other worktrees inside it")];
}
