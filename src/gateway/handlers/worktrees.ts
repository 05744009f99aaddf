import { commit } from "../../hosts/git/commit.ts";
import { createWorktree } from "../../hosts/git/create.ts";
import { diffOf } from "../../hosts/git/diff.ts";
import { Git } from "../../hosts/git/git.ts";
import { describeWorktree, type Worktree, worktreesOf } from "../../hosts/git/listing.ts";
import { removeWorktree } from "../../hosts/git/remove.ts";
import type { RepositoryRow } from "../../store/workbench-tables.ts";
import { isWithin } from "../../support/paths.ts";
import type { Call, Handlers, Under } from "../call.ts";
import { deskOf, findPlace, type Place } from "../workbench/places.ts";
import { auditDiff, beginChange, findWorktree, repositoriesIn, repositoryNamed } from "../workbench/repositories.ts";

type Where = Parameters<typeof findPlace>[1];

/** `signal` is for a call that only reads. */
async function open(call: Call, where: Where, signal?: AbortSignal) {
  const place = await findPlace(call, where);
  const [rows, machine] = await Promise.all([repositoriesIn(call.database, call.org.id, place), place.machine()]);
  const git = new Git(machine, signal);
  const named = (repository: string) => repositoryNamed(rows, repository, place, (path) => git.absolute(path));
  return { place, rows, git, named };
}

async function openWorktree(call: Call, input: Where & { worktree: string }, signal?: AbortSignal) {
  const { place, rows, git } = await open(call, input, signal);
  const found = await findWorktree(git, rows, input.worktree);
  call.detail.path = found.worktree.path;
  return { place, git, ...found };
}

async function worktreeView(git: Git, { id }: RepositoryRow, worktree: Worktree) {
  return { repository: id, ...(await describeWorktree(git, worktree)) };
}

/** Even one that fails may have changed something. */
async function changing<T>(call: Call, place: Place, work: () => Promise<T>): Promise<T> {
  await beginChange(call, place);
  return work().finally(() => call.gateway.workbench.announce(call.org.id, "worktrees"));
}

function terminalsStartedIn(call: Call, place: Place, { path }: Worktree): string[] {
  const terminals = deskOf(call)
    .terminalsIn(place.view)
    .filter(({ status }) => status !== "exited");
  return terminals
    .filter(({ worktree, cwd }) => [worktree, cwd].some((folder) => folder && isWithin(folder, path)))
    .map(({ name, id }) => name ?? id);
}

export const WORKTREES: Handlers<Under<"worktrees">> = {
  async "worktrees.create"(call, input) {
    const { place, git, named } = await open(call, input);
    const row = await named(input.repository);
    Object.assign(call.detail, { repository: row.path, branch: input.branch });
    // Gits that write one repository's settings at once fail on each other's lock.
    const create = () => call.gateway.turns.take(`worktrees ${row.id}`, () => createWorktree(git, row.path, input));
    return worktreeView(git, row, await changing(call, place, create));
  },

  async "worktrees.list"(call, input) {
    const { git, rows, named } = await open(call, input, call.signal);
    const list = async (row: RepositoryRow) =>
      Promise.all((await worktreesOf(git, row.path)).map((worktree) => worktreeView(git, row, worktree)));
    const chosen = input.repository === undefined ? rows : [await named(input.repository)];
    return { items: (await Promise.all(chosen.map(list))).flat() };
  },

  async "worktrees.remove"(call, input) {
    const { place, git, worktree, neighbours } = await openWorktree(call, input);
    const removal = { force: input.force, neighbours, terminals: terminalsStartedIn(call, place, worktree) };
    call.detail.force = input.force;
    const isBranchGone = await changing(call, place, () => removeWorktree(git, worktree, removal));
    return { deleted_branch: isBranchGone ? worktree.branch : null };
  },

  async "worktrees.diff"(call, input) {
    const { git, worktree } = await openWorktree(call, input, call.signal);
    await auditDiff(call);
    return diffOf(git, worktree, input.since);
  },

  async "worktrees.commit"(call, input) {
    const { place, git, worktree } = await openWorktree(call, input);
    return { commit: await changing(call, place, () => commit(git, worktree, input)) };
  },
};
