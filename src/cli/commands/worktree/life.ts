import type { RepositoryView, WorktreeView } from "../../../api/operations/all.ts";
import { mapLimited } from "../../../support/async.ts";
import { errorCode, errorMessage } from "../../../support/failures.ts";
import { printable, quoted } from "../../../support/text.ts";
import { gatewayCommand, JSON_FLAG } from "../../gateway/commands.ts";
import { describePlace, PLACE_FLAGS, placeIfAny, placeIn, whereIs } from "../../gateway/places.ts";
import { notice, OWN_FAILURE, printJson, printLine, warn } from "../../report.ts";
import { printTable } from "../../table.ts";

const LISTINGS_AT_ONCE = 8;

function rowOf({ name, place }: RepositoryView, worktree: WorktreeView): string[] {
  const { branch, head, is_missing, changed_files, ahead, path } = worktree;
  const changed = is_missing ? "missing" : String(changed_files ?? "?");
  return [describePlace(place), name, branch ?? `(at ${head?.slice(0, 12)})`, changed, String(ahead ?? "?"), path];
}

export const add = gatewayCommand({
  summary:
    "Make a worktree on a branch, and print its folder. The branch is made, and the repository added, if need be",
  usage: "REPOSITORY BRANCH",
  flags: {
    ...PLACE_FLAGS,
    base: { value: "COMMIT", help: "Start a new branch here, and not at the main worktree's HEAD" },
    path: { value: "FOLDER", help: "Put it here, and not in REPOSITORY.worktrees/BRANCH" },
    ...JSON_FLAG,
  },
  operands: [2, 2],
  async run(client, { flags, operands: [wanted = "", branch = ""] }) {
    const where = placeIn(flags);
    const { items } = await client.call("repositories.list", where);
    const known = items.find(({ id, name, path }) => [id, name, path].includes(wanted));
    const { id: repository } = known ?? (await client.call("repositories.create", { ...where, path: wanted }));
    const made = await client.call("worktrees.create", {
      ...where,
      repository,
      branch,
      base: flags.base,
      path: flags.path,
    });
    return flags.json ? printJson(made) : printLine(printable(made.path));
  },
});

export const ls = gatewayCommand({
  summary: "List worktrees, with their uncommitted files and the commits that the main worktree lacks",
  usage: "[REPOSITORY]",
  flags: { ...PLACE_FLAGS, ...JSON_FLAG },
  operands: [0, 1],
  async run(client, { flags, operands: [wanted] }) {
    const where = wanted === undefined ? placeIfAny(flags) : placeIn(flags);
    const { items: repositories } = await client.call("repositories.list", where);
    let status = 0;
    // One machine that is away should not hide the others, nor pass for one that has none.
    const listOne = ({ id, name, place }: RepositoryView) =>
      client.call("worktrees.list", { ...whereIs(place), repository: id }).catch((error) => {
        warn(`${quoted(name)} of the ${describePlace(place)} is left out. ${errorMessage(error)}`);
        if (errorCode(error) !== "not_running") status = OWN_FAILURE;
        return { items: [] };
      });
    const listings =
      (where.host ?? where.sandbox) === undefined
        ? await mapLimited(repositories, LISTINGS_AT_ONCE, listOne)
        : [await client.call("worktrees.list", { ...where, repository: wanted })];
    const worktrees = listings.flatMap(({ items }) => items);
    const rows = repositories.flatMap((repository) =>
      worktrees.filter((each) => each.repository === repository.id).map((each) => rowOf(repository, each)),
    );
    if (flags.json) printJson(worktrees);
    else printTable(["PLACE", "REPOSITORY", "BRANCH", "CHANGED", "AHEAD", "FOLDER"], rows);
    return status;
  },
});

export const rm = gatewayCommand({
  summary: "Remove a worktree, and its branch if that is merged. It is refused if work would be lost",
  usage: "FOLDER|BRANCH",
  flags: { ...PLACE_FLAGS, force: { short: "f", help: "Whatever is lost. The branch is then kept" }, ...JSON_FLAG },
  operands: [1, 1],
  async run(client, { flags, operands: [worktree = ""] }) {
    const removed = await client.call("worktrees.remove", { ...placeIn(flags), worktree, force: flags.force });
    if (flags.json) return printJson(removed);
    printLine(printable(worktree));
    if (removed.deleted_branch) notice(`the branch ${quoted(removed.deleted_branch)} was merged, and has gone too`);
  },
});
