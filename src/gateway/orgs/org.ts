// An org, as it was when it was read.
import type { Settings } from "../../api/operations/all.ts";
import { readDocument, writeDocument } from "../../store/documents.ts";
import { nextPosition } from "../../store/pages.ts";
import type { OrgRow, Queries } from "../../store/tables.ts";
import { quoted, randomId } from "../../support/text.ts";

const DEFAULT_SETTINGS: Settings = {
  image: "system",
  policy: null,
  limits: {},
  ceiling: null,
  sandbox_expiry: "24h",
  sandbox_idle: "2h",
  secret_refresh: "1h",
  max_workspaces: 1,
  quotas: {},
  require_vm: false,
  home_kind: "volume",
  home_pool: null,
  hostnames: [],
  open_ranges: [],
  secret_prefixes: [],
};

export class Org {
  readonly id: string;
  readonly name: string;
  readonly createdAt: number;
  readonly #stored: string;
  #settings: Settings | undefined;

  constructor({ id, name, created_at, settings }: Omit<OrgRow, "position">) {
    [this.id, this.name, this.createdAt, this.#stored] = [id, name, created_at, settings];
  }

  /** Those that have been set. */
  get chosen(): Partial<Settings> & { is_operators_image?: boolean } {
    return readDocument(this.#stored, `The record of org ${quoted(this.name)}`, () => true);
  }

  get settings(): Settings {
    if (!this.#settings) {
      const { is_operators_image: _, ...chosen } = this.chosen;
      this.#settings = { ...DEFAULT_SETTINGS, ...chosen };
    }
    return this.#settings;
  }

  /** Whether it was a platform admin who chose its image. */
  get hasOperatorsImage(): boolean {
    return !!this.chosen.is_operators_image;
  }
}

export async function findOrg(queries: Queries, name: string): Promise<Org | undefined> {
  const row = await queries.selectFrom("orgs").selectAll().where("name", "=", name).executeTakeFirst();
  return row && new Org(row);
}

export async function loadOrg(queries: Queries, id: string): Promise<Org> {
  return new Org(await queries.selectFrom("orgs").selectAll().where("id", "=", id).executeTakeFirstOrThrow());
}

/** Undefined if the name is taken. */
export async function addOrg(queries: Queries, name: string): Promise<Org | undefined> {
  const row = await queries
    .insertInto("orgs")
    .values({ id: randomId(), name, position: nextPosition(), created_at: Date.now(), settings: writeDocument({}) })
    .onConflict((conflict) => conflict.column("name").doNothing())
    .returningAll()
    .executeTakeFirst();
  return row && new Org(row);
}
