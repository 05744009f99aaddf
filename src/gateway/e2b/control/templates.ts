// A template is an image, and so is a snapshot.
import { sql } from "kysely";
import { type ErrorCode, HoldfastError } from "../../../api/errors.ts";
import type { Input } from "../../../api/operations/all.ts";
import { SYSTEM } from "../../../box/images/names.ts";
import { asRegistryName } from "../../../image/reference.ts";
import { cutPage, nextPosition, rowsFor } from "../../../store/pages.ts";
import { DatabaseAway } from "../../../store/postgres.ts";
import { invalid } from "../../../support/failures.ts";
import { quoted, randomId } from "../../../support/text.ts";
import type { Call } from "../../call.ts";
import { IMAGES } from "../../handlers/images.ts";
import { findOwn } from "../sandbox.ts";
import { NEW_SNAPSHOT, SNAPSHOT_QUERY } from "./requests.ts";
import { type Asked, DONE, type Reply } from "./route.ts";

/** It stands for the org's `image`. */
const BASE = "base";
const MADE_UP_NAME = /^snapshot-[\da-f]{12}(:latest)?$/;
const PULL_FAILURES: ErrorCode[] = ["not_found", "unauthenticated", "unavailable"];

export function imageOptions(template: string): Pick<Input<"sandboxes.create">, "image" | "pull"> {
  if (template === BASE) return {};
  return { image: template, pull: MADE_UP_NAME.test(template) ? "never" : "missing" };
}

/** For a create that failed before it had its image. A registry's refusal must not pass for one of the caller's key. */
export function asTemplateFailure(template: string, error: unknown): unknown {
  if (!(error instanceof HoldfastError) || error instanceof DatabaseAway || !PULL_FAILURES.includes(error.code))
    return error;
  const cause = `A template is an image, which is pulled if it is not here. ${error.message}`;
  return new HoldfastError("not_found", `The template ${quoted(template)} was not found. ${cause}`);
}

function snapshotView(name: string): { snapshotID: string; names: string[] } {
  return { snapshotID: name, names: [name] };
}

function snapshotsOf({ database, org }: Call) {
  return database.selectFrom("e2b_snapshots").selectAll().where("org_id", "=", org.id);
}

export async function createSnapshot(call: Call, { id, read }: Asked): Promise<Reply> {
  const wanted = (await read(NEW_SNAPSHOT)).name?.trim() ?? `snapshot-${randomId()}`;
  if (wanted === BASE) throw invalid(`The template "${BASE}" is the org's image. Give the snapshot another name.`);
  await findOwn(call, id, "use");
  const { name, digest } = await IMAGES["images.snapshot"](call, { sandbox: id, name: wanted });
  const made = { digest, sandbox_id: id, position: nextPosition() };
  await call.database
    .insertInto("e2b_snapshots")
    .values({ org_id: call.org.id, name: name ?? wanted, ...made })
    .onConflict((conflict) => conflict.columns(["org_id", "name"]).doUpdateSet(made))
    .execute();
  return { status: 201, body: snapshotView(name ?? wanted) };
}

export async function listSnapshots(call: Call, { read }: Asked): Promise<Reply> {
  const { sandboxID, name, limit, nextToken } = await read(SNAPSHOT_QUERY);
  let query = snapshotsOf(call);
  if (sandboxID) query = query.where("sandbox_id", "=", sandboxID);
  // With no tag, it is for all of that name's.
  if (name) query = query.where(sql`substr(name || ':', 1, ${sql.lit(name.length + 1)})`, "=", `${name}:`);
  const { rows, next } = cutPage(await rowsFor(query, { limit, after: nextToken }, { newestFirst: true }), limit);
  const body = [];
  for (const row of rows) if (await isStillThere(call, row)) body.push(snapshotView(row.name));
  return { status: 200, body, next };
}

/** Its image can be removed, or its name given to another, without this face. */
async function isStillThere({ tenant }: Call, { name, digest }: { name: string; digest: string }): Promise<boolean> {
  return (await (await tenant.images()).get(name))?.digest === digest;
}

/** It takes no other image. Sandboxes that were made from the snapshot keep their files. */
export async function deleteSnapshot(call: Call, { id }: Asked): Promise<Reply> {
  const name = asRegistryName(id)?.short;
  const row = name ? await snapshotsOf(call).where("name", "=", name).executeTakeFirst() : undefined;
  const isThere = row && (await isStillThere(call, row));
  if (isThere) await IMAGES["images.remove"](call, { image: row.name, force: true });
  if (row) await call.database.deleteFrom("e2b_snapshots").where("position", "=", row.position).execute();
  if (isThere) return DONE;
  throw new HoldfastError("not_found", "There is no such snapshot. Sandbox.listSnapshots() lists those there are.");
}

export async function findTemplate(call: Call, { id }: Asked): Promise<Reply> {
  if (id !== BASE && id !== SYSTEM) await IMAGES["images.get"](call, { image: id });
  return { status: 200, body: { templateID: id, public: false } };
}
