import { HoldfastError } from "../../api/errors.ts";
import { Git } from "../../hosts/git/git.ts";
import { checkCloneUrl, cloneRepository, findRepository, nameOfRepository } from "../../hosts/git/repository.ts";
import { lockOrg, transact } from "../../store/database.ts";
import { nextPosition } from "../../store/pages.ts";
import type { Queries } from "../../store/tables.ts";
import type { RepositoryRow } from "../../store/workbench-tables.ts";
import { invalid } from "../../support/failures.ts";
import { printable, quoted, randomId } from "../../support/text.ts";
import type { Call, Handlers, Under } from "../call.ts";
import { findPlace, type Place, placeOf } from "../workbench/places.ts";
import { beginChange, placeKey, repositoriesIn, repositoryNamed, repositoryView } from "../workbench/repositories.ts";

const MAX_IN_ORG = 500;
// Listing a place's worktrees asks git about each.
const MAX_IN_PLACE = 50;
const MAX_NAME_CHARACTERS = 120;

async function checkRoom(queries: Queries, orgId: string, neighbours: RepositoryRow[]): Promise<void> {
  if (neighbours.length < MAX_IN_PLACE && (await repositoriesIn(queries, orgId)).length < MAX_IN_ORG) return;
  throw new HoldfastError(
    "limit_exceeded",
    `An org has at most ${MAX_IN_ORG} repositories, and ${MAX_IN_PLACE} in one place. Forget some with \`holdfast repo rm\`.`,
  );
}

function freeName(neighbours: RepositoryRow[], path: string, given: string | undefined): string {
  const holderOf = (wanted: string) => neighbours.find(({ name }) => name === wanted);
  const holder = given === undefined ? undefined : holderOf(given);
  if (holder) {
    const message = `The repository ${quoted(holder.path)} is called ${quoted(holder.name)} already. Choose another name.`;
    throw new HoldfastError("already_exists", message);
  }
  const usual = printable(nameOfRepository(path)).slice(0, MAX_NAME_CHARACTERS).toWellFormed();
  let name = given ?? usual;
  for (let count = 2; holderOf(name); count++) name = `${usual}-${count}`;
  return name;
}

function record(call: Call, place: Place, path: string, name: string | undefined): Promise<RepositoryRow> {
  const { id: org_id } = call.org;
  return transact(call.database, async (queries) => {
    await lockOrg(queries, org_id);
    if (!call.isAudited) await call.audit(queries);
    const neighbours = await repositoriesIn(queries, org_id, place);
    const known = neighbours.find((row) => row.path === path);
    if (known) return known;
    await checkRoom(queries, org_id, neighbours);
    const made = { id: `repo-${randomId()}`, org_id, position: nextPosition(), created_at: Date.now() };
    const row = { ...made, ...place.columns, name: freeName(neighbours, path, name), path };
    await queries.insertInto("repositories").values(row).execute();
    return row;
  });
}

export const REPOSITORIES: Handlers<Under<"repositories">> = {
  async "repositories.create"(call, { path, name, clone, ...where }) {
    const { gateway, database, org } = call;
    if (name?.includes("/")) throw invalid("A repository's name has no slash in it, which would make it a folder's.");
    if (clone !== undefined) checkCloneUrl(clone);
    const place = await findPlace(call, where);
    Object.assign(call.detail, { path, clone });
    const git = new Git(await place.machine());
    const folder = await git.absolute(path);
    if (clone !== undefined) {
      const neighbours = await repositoriesIn(database, org.id, place);
      if (!neighbours.some((row) => row.path === folder)) await checkRoom(database, org.id, neighbours);
      await beginChange(call, place);
      await gateway.turns.take(`clone ${placeKey(place.columns)} ${folder}`, () => cloneRepository(git, clone, folder));
    }
    const row = await record(call, place, await findRepository(git, folder), name);
    gateway.workbench.announce(org.id, "repositories");
    return repositoryView(row, place);
  },

  async "repositories.list"(call, where) {
    const chosen = (where.host ?? where.sandbox) ? await findPlace(call, where) : undefined;
    const rows = await repositoriesIn(call.database, call.org.id, chosen);
    const places = new Map<string, Place | null>();
    for (const row of rows)
      if (!places.has(placeKey(row))) places.set(placeKey(row), chosen ?? (await placeOf(call, row)));
    const items = rows.flatMap((row) => {
      const place = places.get(placeKey(row));
      return place ? repositoryView(row, place) : [];
    });
    return { items };
  },

  async "repositories.remove"(call, { repository, ...where }) {
    const place = await findPlace(call, where);
    const rows = await repositoriesIn(call.database, call.org.id, place);
    const absolute = async (path: string) => new Git(await place.machine()).absolute(path);
    const { id, path } = await repositoryNamed(rows, repository, place, absolute);
    call.detail.path = path;
    await call.change((queries) => queries.deleteFrom("repositories").where("id", "=", id).execute());
    call.gateway.workbench.announce(call.org.id, "repositories");
    return {};
  },
};
