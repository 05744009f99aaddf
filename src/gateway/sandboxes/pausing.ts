// Pauses that put a sandbox's expiry off, so that it can be come back to.
import { isUp, missingError, stoppingError, unknownError } from "../../box/describe.ts";
import { boxRow, storedIn } from "../../store/boxes.ts";
import { transact } from "../../store/database.ts";
import type { BoxRow, Queries, Tenure } from "../../store/tables.ts";
import type { Gateway } from "../gateway.ts";
import { LONGEST_LIFE_MS } from "../orgs/settings.ts";
import { dueAt } from "./deadlines.ts";

export type Times = Pick<Tenure, "expires_at" | "pause_at"> & Partial<Pick<Tenure, "pause_keeps">>;

export function pausingAt(timeMs: number, keeps: Tenure["pause_keeps"]): Times {
  return { pause_at: timeMs, pause_keeps: keeps, expires_at: timeMs + LONGEST_LIFE_MS };
}

export function pausedNow(): Times {
  return { pause_at: null, expires_at: Date.now() + LONGEST_LIFE_MS };
}

export function isToPause({ pause_at, expires_at }: BoxRow, now = Date.now()): boolean {
  return pause_at !== null && pause_at <= now && now < (expires_at ?? 0);
}

/** Pauses, resumptions and changes of its times take turns. `work` is given the row as it is by then. */
export function inTurn<T>({ turns, database }: Gateway, id: string, work: (row: BoxRow) => Promise<T>): Promise<T> {
  return turns.take(`pause ${id}`, async () => {
    const row = await boxRow(database, id);
    if (!row) throw missingError(id);
    return work(row);
  });
}

/** Within a transaction, which it fails if the sandbox's removal has begun. */
export async function setTimes(queries: Queries, row: BoxRow, times: Times): Promise<void> {
  const query = queries.updateTable("boxes").set({ ...times, due_at: dueAt({ ...row, ...times }) });
  const now = await query.where("id", "=", row.id).returningAll().executeTakeFirst();
  if (!now || storedIn(now).record.intent.wanted === "removed") throw missingError(row.name);
}

/** In its turn, once its `pause_at` has come, so that the reaper finishes what a dead gateway has begun. */
export async function pause(
  { tenants, database }: Gateway,
  row: BoxRow,
  keeps: Tenure["pause_keeps"],
  note?: (queries: Queries) => Promise<void>,
): Promise<void> {
  const [{ lifecycle }, { record }] = [tenants.of(row.org_id), storedIn(row)];
  const info = await lifecycle.inspect(record);
  if (info.status === "unknown") throw unknownError(row.name, info.problem);
  if (keeps === "files") await lifecycle.stop(record, 0);
  else if (isUp(info) && !(await lifecycle.setPaused(record, info.generation, true)))
    throw stoppingError(row.name, "pause");
  await transact(database, async (queries) => {
    await setTimes(queries, row, pausedNow());
    await note?.(queries);
  });
}
