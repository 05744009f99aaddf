// Which of a backup's orgs a restore takes, given those that the database has.
import { HoldfastError } from "../../api/errors.ts";
import { folderNames } from "../../box/volumes/folders.ts";
import type { Queries } from "../../store/tables.ts";
import { quoted } from "../../support/text.ts";
import type { StorageConfig } from "../config.ts";
import { DEFAULT_POOL, poolFolder } from "../workspaces/homes.ts";
import type { Reporter } from "./report.ts";
import type { Row } from "./tables.ts";

const NAME_START_CHARACTERS = 23;
const ID_START_CHARACTERS = 6;

export interface OrgPlan {
  /** Whether the database has gone on from the backup's, so that whatever it lacks was removed on purpose. */
  isSequel: boolean;
  /** Those that are in the database already. */
  present: Set<string>;
  /** Those, and the ones to add. */
  taken: Set<string>;
  /** New names for the database's orgs, by id. */
  renames: Map<string, string>;
}

/** A home's volume is named after its org, and is guarded by that name. */
async function hasHomes(config: StorageConfig, database: Queries, id: string): Promise<boolean> {
  const volumes = [DEFAULT_POOL, ...config.pools.keys()].flatMap((pool) =>
    folderNames(`${poolFolder(config, pool)}/${id}`),
  );
  const workspace = await database.selectFrom("workspaces").select("id").where("org_id", "=", id).executeTakeFirst();
  return !!workspace || volumes.some((name) => name.endsWith("_home"));
}

/** A gateway that has started on an empty database has made an org "default" of its own, which gives way by name. */
export async function planOrgs(
  config: StorageConfig,
  database: Queries,
  orgs: Row<"orgs">[],
  reporter: Reporter,
): Promise<OrgPlan> {
  const live = await database.selectFrom("orgs").select(["id", "name"]).execute();
  const present = new Set(live.map(({ id }) => id).filter((id) => orgs.some((org) => org.id === id)));
  const plan: OrgPlan = { isSequel: present.size > 0, present, taken: new Set(present), renames: new Map() };
  for (const { id, name } of [...orgs, ...live]) reporter.orgNames.set(id, name);
  for (const { id, name } of orgs.filter((org) => !present.has(org.id))) {
    const rival = live.find((org) => org.name === name);
    if (rival && plan.isSequel) {
      reporter.tell("org", id, name, "kept", "A newer org has its name.");
    } else if (rival && (await hasHomes(config, database, rival.id))) {
      throw new HoldfastError(
        "conflict",
        `The database has another org named ${quoted(name)}, which has workspaces or their homes. ` +
          "Remove those, or restore into another home and database.",
      );
    } else {
      const other = rival && `${name.slice(0, NAME_START_CHARACTERS)}-${rival.id.slice(0, ID_START_CHARACTERS)}`;
      if (rival && other) plan.renames.set(rival.id, other);
      plan.taken.add(id);
      reporter.tell("org", id, name, "restored", other && `The org that had its name is now ${quoted(other)}.`);
    }
  }
  return plan;
}
