// Restores a backup. It only ever adds, and the database comes last and in one transaction, so it can be run again.
import { existsSync, mkdirSync, readdirSync } from "node:fs";
import { HoldfastError } from "../../api/errors.ts";
import { checkFreeDisk } from "../../box/disk-floor.ts";
import { hasConnections, holdOpen, openDatabase, transact } from "../../store/database.ts";
import type { Queries } from "../../store/tables.ts";
import { errorMessage, explained, unless } from "../../support/failures.ts";
import { readPlainFile } from "../../support/files.ts";
import { quoted } from "../../support/text.ts";
import { findCaller } from "../access/tokens.ts";
import { adminTokenFile, checkDatabaseKind } from "../bootstrap.ts";
import type { StorageConfig } from "../config.ts";
import { checkHome, withHomeLock } from "../home.ts";
import { connectionName } from "../peers/presence.ts";
import { DEFAULT_POOL, poolFolder } from "../workspaces/homes.ts";
import { orgAccess } from "./access.ts";
import { type Archive, entriesIn, type Source, smallFile, survey, withArchive, withInput } from "./archive.ts";
import { type Census, takeCensus } from "./census.ts";
import { addFile, isImageFile, KEY_FILE, orgPart } from "./home-files.ts";
import { isClaimed, unpackFolder } from "./host-homes.ts";
import { boxFolders } from "./keepers.ts";
import { restoreGatewayKey, restoreSmallFile } from "./keys.ts";
import { merge } from "./merge.ts";
import { type OrgPlan, planOrgs } from "./orgs.ts";
import { type Report, Reporter } from "./report.ts";
import { checkSchema } from "./tables.ts";
import { checkPools, checkReplacements, restoreVolume, volumesIn } from "./volumes.ts";

// A gateway that has just been stopped may still be on its way out.
const LOCK_PATIENCE_MS = 1000;
const MAX_TOKEN_BYTES = 1024;

export interface RestoreOptions {
  /** As "ORG/VOLUME". */
  replacedVolumes: string[];
  /** "unrevoked" is all of the backup's, unless the database has gone on from it and so knows better. */
  tokens: "unrevoked" | "all" | "none";
}

interface Restoring {
  config: StorageConfig;
  database: Queries;
  plan: OrgPlan;
  census: Census;
  replaced: Set<string>;
  reporter: Reporter;
}

/** Reads all of it, and needs no home. */
export async function checkBackup(source: Source): Promise<Report> {
  const { createdAt, orgs, rows, entries } = await withInput(source.input, (bytes) => survey(entriesIn(bytes, source)));
  const reporter = new Reporter(createdAt);
  for (const { id, name } of orgs) reporter.orgNames.set(id, name);
  for (const entry of entries.values()) {
    if (entry.type === "file") reporter.countFile(entry.path);
    if (entry.type === "volume") reporter.tell("volume", entry.orgId, entry.name, "saved");
    if (entry.type === "folder") reporter.tell("folder", entry.orgId, entry.folder, "saved");
  }
  return { ...reporter.report, rows };
}

function gatewayRuns(where: string): HoldfastError {
  return new HoldfastError(
    "in_use",
    `A gateway or another restore is using ${where}. Stop it first: its boxes run on.`,
  );
}

async function restoreFiles(restoring: Restoring, archive: Archive): Promise<void> {
  const { config, database, plan, census, replaced, reporter } = restoring;
  const { home } = config;
  for await (const { entry, body } of archive.read("file", "volume", "folder")) {
    const orgId = entry.type === "file" ? orgPart(entry.path)[0] : "orgId" in entry ? entry.orgId : undefined;
    if (orgId && !plan.taken.has(orgId)) continue;
    if (entry.type === "volume") {
      await restoreVolume(config, entry, body, replaced.has(`${orgId}/${entry.name}`), reporter);
    } else if (entry.type === "folder" && (await isClaimed(database, entry.folder, entry.orgId, "owner"))) {
      reporter.tell("folder", entry.orgId, entry.folder, "kept", "It is another org's now.");
    } else if (entry.type === "folder") {
      await unpackFolder(orgAccess(config, entry.orgId, reporter), entry, body, census).then(
        (isNew) => reporter.tell("folder", entry.orgId, entry.folder, isNew ? "restored" : "kept"),
        (error) => reporter.tell("folder", entry.orgId, entry.folder, "failed", errorMessage(error)),
      );
    } else if (entry.type === "file" && !isImageFile(entry.path)) {
      if (entry.path !== KEY_FILE) await restoreSmallFile(home, entry.path, await smallFile(body), reporter);
    } else if (entry.type === "file" && !existsSync(`${home}/${entry.path}`)) {
      checkFreeDisk(home, "restore an image");
      await addFile(home, entry.path, body);
      reporter.countFile(entry.path);
    }
  }
}

async function warnOfRest({ config, database, reporter }: Restoring): Promise<void> {
  const file = adminTokenFile(config.home);
  if (!(await findCaller(database, { token: readPlainFile(file, MAX_TOKEN_BYTES)?.trim() ?? "" })))
    reporter.warn(`${quoted(file)} has no token that works. For one, start with \`holdfast serve --new-admin-token\`.`);
  let strays = 0;
  for (const orgId of unless(["ENOENT"], () => readdirSync(poolFolder(config, DEFAULT_POOL))) ?? []) {
    const rows = await database.selectFrom("boxes").select("id").where("org_id", "=", orgId).execute();
    const known = new Set(rows.map(({ id }) => id));
    strays += boxFolders(orgAccess(config, orgId, reporter)).filter((id) => !known.has(id)).length;
  }
  if (strays > 0)
    reporter.warn(`Boxes that have no record are left as they are: ${strays}. \`holdfast org strays\` lists them.`);
}

async function restoreTo(config: StorageConfig, database: Queries, archive: Archive, options: RestoreOptions) {
  const reporter = new Reporter(archive.createdAt);
  await checkSchema(database);
  // A gateway of another home has no lock of this one's.
  if (config.databaseUrl && (await hasConnections(database, connectionName("")))) throw gatewayRuns("that database");
  const plan = await planOrgs(config, database, archive.orgs, reporter);
  // The backup's own database may well have outlived its home.
  if (!plan.isSequel) await checkHome({ config, database });
  const census = await takeCensus(config, database, archive, reporter);
  const volumes = volumesIn(archive).filter(({ orgId }) => plan.taken.has(orgId));
  checkPools(config, volumes);
  const replaced = checkReplacements(options.replacedVolumes, volumes, census, reporter);

  await checkDatabaseKind(config);
  const keys = await restoreGatewayKey(config.home, archive.key, reporter);
  for (const id of plan.taken) mkdirSync(orgAccess(config, id, reporter).home, { recursive: true, mode: 0o700 });
  const restoring = { config, database, plan, census, replaced, reporter };
  await restoreFiles(restoring, archive);
  const hasMembers = options.tokens === "all" || !plan.isSequel;
  const hasTokens = hasMembers && options.tokens !== "none";
  await transact(database, async (queries) => {
    await holdOpen(queries);
    await merge({ config, queries, plan, census, keys, reporter, hasMembers, hasTokens, added: new Set() }, archive);
  });
  if (!plan.isSequel) {
    const [who, what] = hasTokens ? ["Members and tokens", "removed or revoked"] : ["Members", "removed"];
    reporter.warn(`${who} are as they were at ${archive.createdAt}. Any that were ${what} since are back.`);
  }
  await warnOfRest(restoring);
  return reporter.report;
}

export async function restore(config: StorageConfig, source: Source, options: RestoreOptions): Promise<Report> {
  const { home, databaseUrl: url } = config;
  if (!url) await checkDatabaseKind(config);
  const lock = { home, mode: "exclusive", patienceMs: LOCK_PATIENCE_MS, refusal: gatewayRuns(quoted(home)) } as const;
  const work = async (archive: Archive) => {
    const database = await openDatabase(url ? { url, name: "holdfast-restore" } : { file: `${home}/gateway.db` });
    return restoreTo(config, database, archive, options).finally(() => database.destroy());
  };
  return withHomeLock(lock, () => withArchive(home, source, work)).catch((error) => {
    throw explained(`restore into ${quoted(home)}`, error);
  });
}
