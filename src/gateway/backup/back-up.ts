// Makes a backup. It changes nothing, and holds no gateway and no box up.
import { createReadStream, existsSync } from "node:fs";
import { dirname } from "node:path";
import { HoldfastError } from "../../api/errors.ts";
import { exportVolume } from "../../box/volumes/export.ts";
import { folderNames } from "../../box/volumes/folders.ts";
import { RECORD_FILE, readRecord, type VolumeRecord, volumeFolder } from "../../box/volumes/record.ts";
import { storedIn } from "../../store/boxes.ts";
import { inSnapshot, openDatabase } from "../../store/database.ts";
import type { Queries } from "../../store/tables.ts";
import { ignore } from "../../support/async.ts";
import { errorCode, errorMessage, explained } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { checkDatabaseKind, postgresMark } from "../bootstrap.ts";
import type { StorageConfig } from "../config.ts";
import { Vault } from "../vault.ts";
import { DEFAULT_POOL } from "../workspaces/homes.ts";
import { type Workspace, workspaceIn } from "../workspaces/record.ts";
import { accountOf } from "../workspaces/roots.ts";
import { orgAccess } from "./access.ts";
import { type Body, framesOf } from "./entries.ts";
import { encrypterFor } from "./envelope.ts";
import { type Frame, MAX_FRAME_BYTES, writeFrames } from "./frames.ts";
import { ADMIN_TOKEN_FILE, imageFiles, KEY_FILE, KNOWN_HOSTS_FILE, ORG_KEY_FILES } from "./home-files.ts";
import { hasHostIds, packFolder } from "./host-homes.ts";
import { type Report, Reporter } from "./report.ts";
import { withinReason } from "./sparse.ts";
import { checkSchema, linesOf, type Row, rowsOf, type TableName, tablesOf } from "./tables.ts";

export interface BackupOptions {
  /** Age's public keys. */
  recipients: string[];
  hasImages: boolean;
}

type Frames = AsyncGenerator<Frame, void>;
type Home = Pick<Workspace, "id" | "orgId" | "name" | "home" | "user">;

class Backup {
  readonly reporter = new Reporter(new Date().toISOString());
  /** It gains the pools that workspaces' roots name. */
  readonly #config: StorageConfig;
  readonly #homes = new Map<string, Home>();

  constructor(config: StorageConfig) {
    this.#config = { ...config, pools: new Map(config.pools) };
  }

  async *tables(queries: Queries): Frames {
    const schema = await checkSchema(queries);
    yield* framesOf({ type: "manifest", createdAt: this.reporter.report.createdAt, schema });
    for (const name of tablesOf(schema)) yield* framesOf({ type: "table", name }, this.#lines(queries, name));
  }

  async *#lines(queries: Queries, name: TableName): AsyncGenerator<Buffer, void> {
    for await (const rows of rowsOf(queries, name)) {
      this.reporter.countRows(name, rows.length);
      for (const row of rows) {
        try {
          if (name === "orgs") this.reporter.orgNames.set((row as Row<"orgs">).id, (row as Row<"orgs">).name);
          if (name === "workspaces") this.#noteWorkspace(row as Row<"workspaces">);
          if (name === "boxes") this.#noteRoot(row as Row<"boxes">);
        } catch (error) {
          this.reporter.warn(`${errorMessage(error)} It is saved as it is.`);
        }
      }
      yield linesOf(rows);
    }
  }

  #noteWorkspace(row: Row<"workspaces">): void {
    const { id, orgId, name, home, user, boxId, wanted } = workspaceIn(row);
    if (boxId && wanted !== "removed") this.#homes.set(id, { id, orgId, name, home, user });
  }

  #noteRoot(row: Row<"boxes">): void {
    const [{ home } = {}, { pools }] = [this.#homes.get(row.workspace_id ?? ""), this.#config];
    if (home?.kind !== "volume" || home.pool === DEFAULT_POOL || pools.has(home.pool)) return;
    const folder = storedIn(row).record.spec.volumeHomes?.[home.volume];
    if (folder) pools.set(home.pool, dirname(folder));
  }

  /** After the tables, since a key or an image is made before the record that needs it. */
  async *files(hasImages: boolean): Frames {
    const [{ home }, orgIds] = [this.#config, [...this.reporter.orgNames.keys()]];
    const paths = [
      KEY_FILE,
      ADMIN_TOKEN_FILE,
      ...orgIds.flatMap((id) => [...ORG_KEY_FILES, KNOWN_HOSTS_FILE].map((path) => `orgs/${id}/${path}`)),
      ...(hasImages ? orgIds.flatMap((id) => imageFiles(home, id)) : []),
    ];
    for (const path of paths.filter((each) => existsSync(`${home}/${each}`))) {
      const body = createReadStream(`${home}/${path}`, { highWaterMark: MAX_FRAME_BYTES });
      // It may be pruned at any moment. The stream tells of a failure again when it is read.
      body.on("error", ignore);
      const isWhole = yield* framesOf({ type: "file", path }, body, (error) => {
        if (errorCode(error) !== "ENOENT") throw explained(`read ${quoted(`${home}/${path}`)}`, error);
      });
      if (isWhole) this.reporter.countFile(path);
    }
  }

  async *volumes(): Frames {
    for (const orgId of this.reporter.orgNames.keys()) {
      const found = new Set<string>();
      for (const pool of [DEFAULT_POOL, ...this.#config.pools.keys()]) {
        for (const name of folderNames(orgAccess(this.#config, orgId, this.reporter, pool).home)) {
          found.add(`${pool}/${name}`);
          yield* this.#volume(orgId, pool, name);
        }
      }
      for (const workspace of this.#homes.values()) {
        const { home } = workspace;
        if (workspace.orgId !== orgId) continue;
        if (home.kind === "host") yield* this.#folder(workspace, home.folder);
        else if (!found.has(`${home.pool}/${home.volume}`)) {
          const note = `Its workspace has just been removed, or the disk of the pool ${home.pool} is away.`;
          this.reporter.tell("volume", orgId, home.volume, "failed", note);
        }
      }
    }
  }

  /** One that cannot be read must not cost all the others their backup. */
  async *#volume(orgId: string, pool: string, name: string): Frames {
    const access = orgAccess(this.#config, orgId, this.reporter, pool);
    const folder = volumeFolder(access.home, name);
    const fail = (error: unknown) => {
      const isRemoved = !existsSync(`${folder}/${RECORD_FILE}`);
      this.reporter.tell("volume", orgId, name, isRemoved ? "left out" : "failed", errorMessage(error));
    };
    let record: VolumeRecord | null = null;
    try {
      record = readRecord(folder);
    } catch (error) {
      fail(error);
    }
    if (!record) return;
    const { files: _, ...facts } = record;
    const entry = { type: "volume", orgId, pool, name, ...facts } as const;
    const archive = exportVolume(access, name, withinReason(folder, record.size, fail));
    if (yield* framesOf(entry, archive, fail)) this.reporter.tell("volume", orgId, name, "saved");
  }

  async *#folder(workspace: Home, folder: string): Frames {
    const [{ id: workspaceId, orgId }, { uid, gid }] = [workspace, accountOf(workspace)];
    const access = orgAccess(this.#config, orgId, this.reporter);
    const user = { uid, gid };
    const entry = { type: "folder", orgId, workspaceId, folder, user, hasHostIds: hasHostIds(access) } as const;
    const fail = (error: unknown) => this.reporter.tell("folder", orgId, folder, "failed", errorMessage(error));
    const archive = packFolder(access, entry, withinReason(folder, null, fail));
    if (yield* framesOf(entry, archive, fail)) this.reporter.tell("folder", orgId, folder, "saved");
  }
}

/** Opening a database that is not there would make it, and a wrong home would give a backup with no volumes. */
async function checkSource(config: StorageConfig): Promise<void> {
  const { home, databaseUrl } = config;
  if (!databaseUrl) await checkDatabaseKind(config);
  if (existsSync(databaseUrl ? postgresMark(home) : `${home}/gateway.db`) && existsSync(`${home}/${KEY_FILE}`)) {
    return void (await Vault.open(`${home}/${KEY_FILE}`, true));
  }
  throw new HoldfastError(
    "not_found",
    `${quoted(home)} has no gateway's key and ${databaseUrl ? "mark of PostgreSQL" : "database"}. Run this with the ` +
      "user, HOLDFAST_HOME and database of `holdfast serve`. For Kubernetes, see docs/backup.md.",
  );
}

/** `save` is given the bytes, and must take them all. */
export async function backUp(
  config: StorageConfig,
  { recipients, hasImages }: BackupOptions,
  save: (bytes: Body) => Promise<void>,
): Promise<Report> {
  const [{ home, databaseUrl: url }, encrypt, backup] = [config, encrypterFor(recipients), new Backup(config)];
  await checkSource(config);
  const database = await openDatabase(url ? { url, name: "holdfast-backup" } : { file: `${home}/gateway.db` }, null);
  try {
    await inSnapshot(database, async (queries, release) => {
      await checkSchema(queries);
      async function* frames(): Frames {
        yield* backup.tables(queries);
        // Volumes may take hours, and a database cannot tidy up what an open snapshot still sees.
        await release();
        yield* backup.files(hasImages);
        yield* backup.volumes();
      }
      await save(await encrypt(writeFrames(frames())));
    });
  } finally {
    await database.destroy();
  }
  return backup.reporter.report;
}
