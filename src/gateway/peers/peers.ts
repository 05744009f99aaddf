// One of several equal gateways: it tells the others of changes, and finishes what any of them leaves.
import { LOOKS_PER_LEASE, Witness } from "../../pool/leases.ts";
import { post, readBulletin } from "../../store/bulletin.ts";
import { clock } from "../../store/clock.ts";
import { endConnections } from "../../store/database.ts";
import type { GatewayRow } from "../../store/pool-tables.ts";
import { unguarded } from "../../store/postgres.ts";
import type { Queries } from "../../store/tables.ts";
import { ignore, within } from "../../support/async.ts";
import { fieldsOf, parseJson, textOf } from "../../support/json.ts";
import { log, logged } from "../../support/log.ts";
import type { Gateway } from "../gateway.ts";
import { homeKey } from "../home.ts";
import { discardUnfinished, recoverBoxes } from "../sandboxes/recovery.ts";
import { recoverWorkspaces } from "../workspaces/recovery.ts";
import { connectionName, Presence } from "./presence.ts";
import { Stalls } from "./stalls.ts";
import { REQUEST_TURN, SharedTurns } from "./turns.ts";

// Longer than a member's, since a gateway that is given up has its creations undone, and no connection waits for this.
const MEMBER_LEASES = 3;

/** With no org, "access" is about every one. */
export type Notice =
  | { about: "pool" }
  | { about: "access"; org?: string }
  | { about: "workbench"; org: string; subject?: string; member?: string | undefined };

export class Peers {
  readonly presence: Presence;
  readonly turns: SharedTurns;
  readonly stalls = new Stalls();
  /** Whether it is the one of them that does what only one may. Just as that changes, two may think so, or none. */
  isFirst = false;
  readonly #gateway: Gateway;
  readonly #lane: Queries;
  readonly #run: string;
  readonly #leaseMs: number;
  readonly #witness: Witness;
  #timer: NodeJS.Timeout | undefined;
  #stopReading = ignore;
  #owesNotice = false;
  #comings = 1;

  /** `run` is new at each start, and the gateway's connections for calls are named after it. */
  constructor(gateway: Gateway, lane: Queries, memberLeaseMs: number, run: string) {
    [this.#gateway, this.#lane, this.#run] = [gateway, lane, run];
    this.#leaseMs = MEMBER_LEASES * memberLeaseMs;
    this.#witness = new Witness(this.#leaseMs, this.#leaseMs);
    this.presence = new Presence(lane, this.#leaseMs, { run, name: gateway.name, home_key: homeKey(gateway.vault) });
    this.turns = new SharedTurns(gateway.database, this.presence);
  }

  async start(databaseUrl: string): Promise<void> {
    this.#stopReading = await readBulletin(databaseUrl, {
      onNotice: (text) => this.#hear(text),
      onGap: () => {
        void this.#gateway.watches.hear();
        this.#gateway.workbench.findAll().catch(logged("workbench_failed"));
      },
    });
    const round = async () => {
      await this.#look().catch(() => this.#witness.fail());
      if (!this.#gateway.closing.aborted) this.#timer = setTimeout(round, this.#leaseMs / LOOKS_PER_LEASE);
    };
    await round();
  }

  async close(): Promise<void> {
    clearTimeout(this.#timer);
    this.#stopReading();
    this.stalls.close();
    await this.presence.resign();
  }

  /** Never rejects. If the others cannot be told, they are soon told to check everything. */
  tell(notice: Notice): Promise<void> {
    return unguarded(() => post(this.#lane, JSON.stringify({ from: this.#run, ...notice }))).catch(() => {
      this.#owesNotice = true;
    });
  }

  #hear(text: string): void {
    const { from, about, org, subject, member } = fieldsOf(parseJson(text));
    if (from === this.#run) return;
    if (about === "pool") this.#gateway.pool?.refresh();
    if (about === "access") void this.#gateway.watches.hear(textOf(org) || undefined);
    if (about === "workbench") this.#gateway.workbench.hear(textOf(org), textOf(subject), textOf(member));
  }

  async #look(): Promise<void> {
    await this.presence.renew();
    // What it was delivering to a workspace when it was given up may have been written over something newer.
    if (this.presence.comings > this.#comings) await recoverWorkspaces(this.#gateway);
    this.#comings = this.presence.comings;
    const rows = await this.#lane.selectFrom("gateways").selectAll().select(clock(this.#lane).as("now")).execute();
    const living = rows.filter(({ is_revoked, lease_expires_at, now }) => !is_revoked && lease_expires_at > now);
    const [eldest] = living.sort((a, b) => a.created_at - b.created_at || (a.id < b.id ? -1 : 1));
    this.isFirst = !!eldest && this.presence.isStill(eldest.id);
    for (const { now, ...row } of rows) {
      this.#witness.look(now);
      const isOver = row.is_revoked ? row.lease_expires_at <= now : this.#witness.hasExpired(row, now);
      if (isOver && (await this.#revoke(row)))
        this.#succeed(row).catch(logged("recovery_failed", { gateway: row.name }));
    }
    if (!this.#owesNotice) return;
    this.#owesNotice = false;
    await this.tell({ about: "access" });
  }

  /** Whoever wins this has one lease in which to finish, and then another may try. */
  async #revoke({ id, lease_expires_at }: GatewayRow): Promise<boolean> {
    const unrenewed = this.#lane
      .updateTable("gateways")
      .where("id", "=", id)
      .where("lease_expires_at", "=", lease_expires_at);
    const revoking = unrenewed.set({ is_revoked: 1, lease_expires_at: clock(this.#lane, this.#leaseMs) });
    return (await revoking.executeTakeFirst()).numUpdatedRows > 0;
  }

  /** Does what that gateway's own next start would. */
  async #succeed({ id, name, is_revoked }: GatewayRow): Promise<void> {
    const [gateway, lane] = [this.#gateway, this.#lane];
    log(is_revoked ? "info" : "warn", "gateway_gone", { gateway: name });
    // If it is only frozen, it must neither keep its locks nor go on where it stopped.
    await endConnections(lane, connectionName(id));
    // It may have changed something, and not yet have told anyone.
    await Promise.all([gateway.pool?.place(), gateway.watches.recheck()]);
    await discardUnfinished(gateway);
    await lane.deleteFrom("turns").where("gateway_id", "=", id).where("name", "not like", `${REQUEST_TURN}%`).execute();
    // A request that is sent again must not find what it had half made.
    await within(this.#leaseMs / 2, (await recoverWorkspaces(gateway)).over);
    await lane.deleteFrom("gateways").where("id", "=", id).execute();
    await recoverBoxes(gateway);
  }
}
