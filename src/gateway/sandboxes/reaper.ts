// Takes sandboxes that have expired or been idle, pauses those that are due for that, and stops those whose clients have
// gone. It goes by the columns of its own table alone, which no user can set, so it never meets a workspace or a box that
// the gateway did not make.
import { isUp } from "../../box/describe.ts";
import { isJob } from "../../box/spec.ts";
import type { BoxRecord } from "../../box/store.ts";
import { MAIN_PROCESS_ID } from "../../keeper/protocol.ts";
import { storedIn, withRider } from "../../store/boxes.ts";
import type { BoxRow, Queries } from "../../store/tables.ts";
import { MINUTE_MS } from "../../support/durations.ts";
import { errorCode } from "../../support/failures.ts";
import { log, logFailure } from "../../support/log.ts";
import { audit, GATEWAY } from "../audit.ts";
import type { Gateway } from "../gateway.ts";
import { dueAt, judge } from "./deadlines.ts";
import { endLease } from "./leases.ts";
import { inTurn, isToPause, pause } from "./pausing.ts";

const AT_ONCE = 32;
const STOP_GRACE_MS = 10_000;
const RETRY_MS = MINUTE_MS;

/** It has been used or extended since it was judged. */
class Reprieved extends Error {}

export class Reaper {
  readonly #gateway: Gateway;
  readonly #underWay = new Map<string, Promise<void>>();

  constructor(gateway: Gateway) {
    this.#gateway = gateway;
  }

  /** Begins on what is due. With nothing due it costs two looks into an index. */
  async round(): Promise<void> {
    const { database, traffic } = this.#gateway;
    await traffic.save(database);
    const due = (column: "due_at" | "lease_expires_at") =>
      database
        .selectFrom("boxes")
        .selectAll()
        .where(column, "<=", Date.now())
        .orderBy(column)
        .limit(2 * AT_ONCE)
        .execute();
    for (const row of await due("lease_expires_at")) this.#begin(row, () => this.#endLease(row));
    for (const row of await due("due_at"))
      this.#begin(row, () => (isToPause(row) ? this.#pause(row) : this.#consider(row)));
  }

  async settled(): Promise<void> {
    await Promise.all(this.#underWay.values());
  }

  #begin(row: BoxRow, work: () => Promise<void>): void {
    if (this.#underWay.size >= AT_ONCE || this.#underWay.has(row.id) || this.#gateway.closing.aborted) return;
    const attempt = async () => {
      try {
        await work();
      } catch (error) {
        if (!(error instanceof Reprieved) && errorCode(error) !== "not_found") await this.#putOff(row, error);
      }
      const wasFull = this.#underWay.size >= AT_ONCE / 2;
      this.#underWay.delete(row.id);
      // A crowd that is due together need not wait for the clock.
      if (wasFull && this.#underWay.size < AT_ONCE / 2) await this.round();
    };
    this.#underWay.set(
      row.id,
      attempt().catch((error) => {
        this.#underWay.delete(row.id);
        logFailure("reaper_failed", error);
      }),
    );
  }

  /** One that cannot be observed is never removed for it. */
  async #putOff({ id, name }: BoxRow, error: unknown): Promise<void> {
    logFailure("reaper_failed", error, { sandbox: name, sandbox_id: id });
    const later = Date.now() + RETRY_MS;
    for (const column of ["due_at", "lease_expires_at"] as const) {
      const box = this.#gateway.database.updateTable("boxes").where("id", "=", id);
      await box.set(column, later).where(column, "<", later).execute();
    }
  }

  async #record({ id, org_id, name }: BoxRow, action: string, reason: string, queries: Queries): Promise<void> {
    log("info", "reaped", { sandbox: name, sandbox_id: id, action, reason });
    await audit(queries, { orgId: org_id, actor: GATEWAY, action, target: name, detail: { id, reason } });
  }

  async #endLease(row: BoxRow): Promise<void> {
    await endLease(this.#gateway, row, async (queries) => {
      // Its client may have renewed since, through another gateway.
      const held = queries.selectFrom("boxes").select("lease_expires_at").where("id", "=", row.id);
      if ((await held.executeTakeFirst())?.lease_expires_at !== row.lease_expires_at) throw new Reprieved();
      await this.#record(row, "sandboxes.stop", "its client's lease ran out", queries);
      this.#gateway.metrics.reaped.inc({ cause: "lease" });
    });
  }

  #pause({ id }: BoxRow): Promise<void> {
    return inTurn(this.#gateway, id, async (row) => {
      if (!isToPause(row)) return;
      await pause(this.#gateway, row, row.pause_keeps, (queries) =>
        this.#record(row, "sandboxes.pause", "its time ran out", queries),
      );
    });
  }

  async #consider(row: BoxRow): Promise<void> {
    const { tenants, traffic, database, metrics } = this.#gateway;
    const [tenant, { record }] = [tenants.of(row.org_id), storedIn(row)];
    const box = tenant.handle(record);
    // This throws if the keeper does not answer, which a guest's, or a box that has worn out its Pod's door, could use to
    // outlive its expiry.
    const isOverdue = record.spec.driver !== "namespace" && (row.expires_at ?? Infinity) <= Date.now();
    const processes = isOverdue ? [] : await box.processes();
    // An image's own default command is no job: it is often a waiting shell.
    const running = processes.filter(({ id }) => id !== MAIN_PROCESS_ID || isJob(record.spec));
    const verdict = judge(row, running.length > 0 || traffic.isIn(row.id), Date.now());
    if (verdict.cause === null) {
      const { active_at, is_busy } = verdict.deadlines;
      await unchanged(database, row)
        .set({ active_at, is_busy, due_at: dueAt(verdict.deadlines) })
        .execute();
      return;
    }
    const stops = verdict.cause === "idle" && row.on_idle === "stop";
    const write = async (queries: Queries, { intent: { generation } }: BoxRecord) => {
      const idled = { idled_from: row.idled_to === generation - 1 ? row.idled_from : generation, idled_to: generation };
      const { numUpdatedRows } = await unchanged(queries, row)
        .set(stops ? idled : { is_busy: 0 })
        .executeTakeFirst();
      if (!numUpdatedRows || (verdict.cause === "idle" && traffic.isIn(row.id))) throw new Reprieved();
      await this.#record(row, stops ? "sandboxes.stop" : "sandboxes.remove", verdict.reason, queries);
      metrics.reaped.inc({ cause: verdict.cause });
    };
    const act = async () => {
      if (!stops) return tenant.lifecycle.remove(record, true);
      if (isUp(await box.info())) await tenant.lifecycle.stop(record, STOP_GRACE_MS);
      await unchanged(database, row).set({ due_at: row.expires_at }).execute();
    };
    await withRider({ onSwap: { id: row.id, write } }, act);
  }
}

/** An update that does nothing if the sandbox has been extended, or has been used while it has time left. */
function unchanged(queries: Queries, { id, expires_at, active_at }: BoxRow) {
  const query = queries.updateTable("boxes").where("id", "=", id).where("expires_at", "=", expires_at);
  return (expires_at ?? 0) <= Date.now() ? query : query.where("active_at", "=", active_at);
}
