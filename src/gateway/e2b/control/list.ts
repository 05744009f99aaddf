// Finding sandboxes, and showing them.
import type { z } from "zod";
import { BOXES_AT_ONCE } from "../../../box/registry.ts";
import { labelHash, storedIn } from "../../../store/boxes.ts";
import { cutPage, type Paging, positionAt, rowsFor } from "../../../store/pages.ts";
import type { BoxRow } from "../../../store/tables.ts";
import { mapLimited } from "../../../support/async.ts";
import { invalid } from "../../../support/failures.ts";
import type { Fields } from "../../../support/json.ts";
import { logFailure } from "../../../support/log.ts";
import { isAtLeast } from "../../access/roles.ts";
import type { Call } from "../../call.ts";
import { ownOrShared } from "../../sandboxes/find.ts";
import { findOwn, noSuchSandbox, stateOf } from "../sandbox.ts";
import { SANDBOX_QUERY } from "./requests.ts";
import type { Asked, Reply } from "./route.ts";
import { detailedView, listedView } from "./views.ts";

// Only its keeper knows a sandbox's state. Past this many, a page is cut short, and still says where the next begins.
const MAX_LOOKS = 2000;
const LOOKS_AT_A_TIME = 100;
const MAX_METADATA_SOUGHT = 32;

type Query = z.output<typeof SANDBOX_QUERY>;
type Found = BoxRow & { template: string };

/** The SDKs encode each key and value once more than a form does. */
function labelHashesIn(metadata = ""): string[] {
  const pairs = [...new URLSearchParams(metadata)];
  if (pairs.length > MAX_METADATA_SOUGHT) throw invalid(`A list can look for ${MAX_METADATA_SOUGHT} keys at most.`);
  try {
    return pairs.map(([key, value]) => labelHash(decodeURIComponent(key), decodeURIComponent(value)));
  } catch {
    throw invalid("The metadata to look for has a bad escape. Percent-encode each key and value as UTF-8.");
  }
}

function rowsAfter({ database, org, caller }: Call, query: Query, paging: Paging): Promise<Found[]> {
  const { template, startedAfter, order } = query;
  let rows = database
    .selectFrom("boxes")
    .innerJoin("e2b_sandboxes", "e2b_sandboxes.box_id", "boxes.id")
    .selectAll("boxes")
    .select("template")
    .where("org_id", "=", org.id)
    .where("is_unfinished", "=", 0);
  if (!isAtLeast(caller.role, "admin")) rows = rows.where(ownOrShared(caller));
  if (template) rows = rows.where("template", "=", template);
  if (startedAfter) rows = rows.where("position", ">=", positionAt(Math.max(0, Date.parse(startedAfter))));
  for (const hash of labelHashesIn(query.metadata)) {
    const labelled = database.selectFrom("labels").select("labels.box_id").where("labels.org_id", "=", org.id);
    rows = rows.where("id", "in", labelled.where("hash", "=", hash));
  }
  return rowsFor(rows, paging, { newestFirst: order === "desc" });
}

/** One whose record is damaged is left out, as it is of `holdfast ls`. */
async function viewIfWanted({ tenant }: Call, query: Query, row: Found): Promise<Fields | null> {
  try {
    const stored = storedIn(row);
    // A row is written a moment after its sandbox's time is taken.
    if (query.startedAfter && Date.parse(stored.record.createdAt) < Date.parse(query.startedAfter)) return null;
    const info = await tenant.lifecycle.settle(stored);
    const state = info && stateOf(info);
    const isWanted = state && (query.state?.includes(state) ?? true);
    return isWanted ? listedView({ row, record: stored.record, template: row.template }, state) : null;
  } catch (error) {
    logFailure("list_failed", error, { sandbox_id: row.id });
    return null;
  }
}

async function pageFor(call: Call, query: Query): Promise<Reply> {
  const body: Fields[] = [];
  let after = query.nextToken;
  const limit = query.state ? LOOKS_AT_A_TIME : query.limit;
  for (let looks = 0; looks < MAX_LOOKS; looks += limit) {
    const { rows, next } = cutPage(await rowsAfter(call, query, { limit, after }), limit);
    const views = await mapLimited(rows, BOXES_AT_ONCE, (row) => viewIfWanted(call, query, row));
    for (const [index, view] of views.entries()) {
      if (view && body.length === query.limit) return { status: 200, body, next: after };
      if (view) body.push(view);
      after = rows[index]?.position;
    }
    if (next === null) return { status: 200, body };
    // Without a state to look for, the next row is known to be wanted.
    if (!query.state && body.length === query.limit) break;
  }
  return { status: 200, body, next: after };
}

export async function list(call: Call, { read }: Asked): Promise<Reply> {
  return pageFor(call, await read(SANDBOX_QUERY));
}

export async function listRunning(call: Call, { read }: Asked): Promise<Reply> {
  return pageFor(call, { ...(await read(SANDBOX_QUERY)), state: "running" });
}

export async function getInfo(call: Call, { id }: Asked): Promise<Reply> {
  const sandbox = await findOwn(call, id, "see");
  const info = await call.tenant.lifecycle.settle(storedIn(sandbox.row));
  const state = info && stateOf(info);
  if (!state) throw noSuchSandbox(id);
  return { status: 200, body: detailedView(call, sandbox, state) };
}
