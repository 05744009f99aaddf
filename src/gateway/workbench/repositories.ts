// The repositories that an org has added, and the worktrees that git has for them.
import { HoldfastError } from "../../api/errors.ts";
import type { RepositoryView } from "../../api/operations/all.ts";
import type { Git } from "../../hosts/git/git.ts";
import { type Worktree, worktreesOf } from "../../hosts/git/listing.ts";
import type { Queries } from "../../store/tables.ts";
import type { PlaceColumns, RepositoryRow } from "../../store/workbench-tables.ts";
import { isoTime } from "../../support/durations.ts";
import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { RateLimit } from "../access/rate-limit.ts";
import type { Call } from "../call.ts";
import { touch } from "../sandboxes/activity.ts";
import type { Place } from "./places.ts";

export function repositoryView({ id, name, path, created_at }: RepositoryRow, place: Place): RepositoryView {
  return { id, place: place.view, name, path, created_at: isoTime(created_at) };
}

export function placeKey({ host_id, box_id, workspace_id }: PlaceColumns): string {
  return host_id ?? workspace_id ?? box_id ?? "";
}

/** Oldest first. Without a place, all of the org's. */
export function repositoriesIn(queries: Queries, orgId: string, place?: Place): Promise<RepositoryRow[]> {
  const rows = queries.selectFrom("repositories").selectAll().where("org_id", "=", orgId).orderBy("position");
  if (!place) return rows.execute();
  const { host_id, workspace_id } = place.columns;
  const column = host_id ? "host_id" : workspace_id ? "workspace_id" : "box_id";
  return rows.where(column, "=", placeKey(place.columns)).execute();
}

// A page that shows a diff asks for it again every few seconds.
const diffEntries = new RateLimit(1 / 600);

/** One token's reads of one diff leave an entry every ten minutes. */
export async function auditDiff(call: Call): Promise<void> {
  if (diffEntries.take(JSON.stringify([call.caller.tokenId, call.target, call.detail])) === 0) await call.audit();
}

/** A change is audited first, and is a sandbox's activity, which a look is not. */
export async function beginChange(call: Call, { columns }: Place): Promise<void> {
  await call.auditAhead();
  if (columns.box_id) await touch(call.database, columns.box_id);
}

function withoutLastSlash(path: string): string {
  return path.replace(/(?<=.)\/$/, "");
}

/** The machine is asked only about a folder that is not absolute, so a repository can be named while it is away. */
export async function repositoryNamed(
  rows: RepositoryRow[],
  wanted: string,
  { view }: Place,
  absolute: (path: string) => Promise<string>,
): Promise<RepositoryRow> {
  const named = rows.find(({ id }) => id === wanted) ?? rows.find(({ name }) => name === wanted);
  if (named) return named;
  const folder = wanted.startsWith("/") || !wanted.includes("/") ? wanted : await absolute(wanted);
  const found = rows.find(({ path }) => path === withoutLastSlash(folder));
  if (found) return found;
  throw new HoldfastError(
    "not_found",
    `The ${view.kind} ${quoted(view.name)} has no repository ${quoted(wanted)}. Add it with \`holdfast repo add\`.`,
  );
}

export interface FoundWorktree {
  worktree: Worktree;
  /** The folders of all of its place's worktrees. */
  neighbours: string[];
}

/** A repository that cannot be read is no obstacle to a folder of another. It is to a branch, which it may have too. */
export async function findWorktree(git: Git, rows: RepositoryRow[], wanted: string): Promise<FoundWorktree> {
  const listings = await Promise.allSettled(rows.map(({ path }) => worktreesOf(git, path)));
  const all = listings.flatMap((listing) => (listing.status === "fulfilled" ? listing.value : []));
  const neighbours = [...new Set([...all, ...rows].map(({ path }) => path))];
  const [onBranch, another] = all.filter(({ branch }) => branch === wanted);
  if (!onBranch) {
    const folder = withoutLastSlash(await git.absolute(wanted));
    const worktree = all.find(({ path }) => path === folder);
    if (worktree) return { worktree, neighbours };
  }
  for (const listing of listings) if (listing.status === "rejected") throw listing.reason;
  if (onBranch && another) {
    const both = `${quoted(onBranch.path)} and ${quoted(another.path)}`;
    throw invalid(`Both ${both} are on a branch ${quoted(wanted)}. Give the folder of the one that you mean.`);
  }
  if (onBranch) return { worktree: onBranch, neighbours };
  throw new HoldfastError("not_found", `There is no worktree ${quoted(wanted)}. \`holdfast worktree ls\` lists them.`);
}
