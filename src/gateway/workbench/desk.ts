// One org's hosts and terminals, as this gateway holds them. The rows say what there is, and `sync` alone acts on that.
import { EventEmitter } from "node:events";
import { HoldfastError } from "../../api/errors.ts";
import type { PlaceView, TerminalView } from "../../api/operations/all.ts";
import type { Subject } from "../../api/workbench.ts";
import { OrgIdentity } from "../../hosts/ssh/identities.ts";
import { Screens } from "../../hosts/terminals/screens.ts";
import type { KeeperConnection } from "../../keeper/connection.ts";
import type { Command } from "../../keeper/messages.ts";
import { boxRow, storedIn } from "../../store/boxes.ts";
import type { HostRow, TerminalRow } from "../../store/workbench-tables.ts";
import { coalesced } from "../../support/async.ts";
import { MINUTE_MS } from "../../support/durations.ts";
import { logged } from "../../support/log.ts";
import type { Gateway } from "../gateway.ts";
import { fenceOf } from "../orgs/charters.ts";
import { loadOrg, Org } from "../orgs/org.ts";
import { DEFAULT_POOL, poolFolder } from "../workspaces/homes.ts";
import { HeldHost } from "./held-host.ts";
import { HeldTerminal, terminalRecordIn } from "./held-terminal.ts";

// For this long, a terminal that is starting is left to the gateway that has its command.
const STARTING_PATIENCE_MS = MINUTE_MS;

interface Events {
  host: [HeldHost];
  terminal: [HeldTerminal];
  /** With a member's id, it is for them alone. */
  changed: [Subject, string | undefined];
}

export class Desk extends EventEmitter<Events> {
  readonly hosts = new Map<string, HeldHost>();
  readonly terminals = new Map<string, HeldTerminal>();
  readonly identity: OrgIdentity;
  /** Of the terminals that are about to have rows. No command is stored: it may have secrets in it. */
  readonly commands = new Map<string, Command>();
  /** Resolves once it goes by rows that were read after the call. */
  readonly sync = coalesced(() => this.#sync());
  readonly #gateway: Gateway;
  readonly #orgId: string;
  readonly #screens = new Screens();
  #openRanges: string | undefined;

  constructor(gateway: Gateway, orgId: string) {
    super();
    this.setMaxListeners(0);
    [this.#gateway, this.#orgId] = [gateway, orgId];
    const fence = async () => fenceOf(gateway, await loadOrg(gateway.database, orgId));
    this.identity = new OrgIdentity(`${poolFolder(gateway.config, DEFAULT_POOL)}/${orgId}/ssh`, fence);
  }

  /** Oldest first, less those that are being closed. */
  get openTerminals(): HeldTerminal[] {
    const open = [...this.terminals.values()].filter(({ isClosing }) => !isClosing);
    return open.sort((a, b) => (a.row.position < b.row.position ? -1 : 1));
  }

  terminalsIn({ kind, id }: PlaceView): TerminalView[] {
    const there = this.openTerminals.filter(({ record: { place } }) => place.kind === kind && place.id === id);
    return there.map(({ view }) => view);
  }

  /** After a change to its rows. */
  async refresh(): Promise<void> {
    await Promise.all([this.sync(), this.#gateway.peers?.tell({ about: "workbench", org: this.#orgId })]);
  }

  /** No terminal ends for it. */
  close(): void {
    for (const held of this.terminals.values()) held.dispose();
    for (const held of this.hosts.values()) held.close();
  }

  get #leads(): boolean {
    return this.#gateway.peers?.isFirst ?? true;
  }

  async #sync(): Promise<void> {
    const { database, closing } = this.#gateway;
    // In this order, so that no terminal is read whose host is then missed.
    const terminals = await database.selectFrom("terminals").selectAll().where("org_id", "=", this.#orgId).execute();
    const hosts = await database.selectFrom("hosts").selectAll().where("org_id", "=", this.#orgId).execute();
    const org = await database.selectFrom("orgs").selectAll().where("id", "=", this.#orgId).executeTakeFirst();
    if (closing.aborted) return;
    if (org) this.#heedFence(new Org(org));
    this.#holdHosts(hosts);
    this.#holdTerminals(terminals.filter(({ host_id }) => host_id === null || this.hosts.has(host_id)));
    await Promise.all(hosts.map((row) => this.hosts.get(row.id)?.conform(row, this.#leads)));
  }

  #heedFence({ settings }: Org): void {
    const [before, now] = [this.#openRanges, JSON.stringify(settings.open_ranges)];
    this.#openRanges = now;
    if (before === now) return;
    for (const { record, host } of this.hosts.values()) if (record.identity === "org") host.relink();
  }

  #holdHosts(rows: HostRow[]): void {
    const kept = new Set(rows.map(({ id }) => id));
    const gone = [...this.hosts.values()].filter(({ row }) => !kept.has(row.id));
    const come = rows.filter(({ id }) => !this.hosts.has(id));
    for (const held of gone) {
      this.hosts.delete(held.row.id);
      held.close({ isRemoved: true });
    }
    for (const row of come) {
      const held: HeldHost = new HeldHost(this.#gateway, row, this.identity, () => this.emit("host", held));
      this.hosts.set(row.id, held);
    }
    if (gone.length + come.length > 0) this.emit("changed", "hosts", undefined);
  }

  #holdTerminals(rows: TerminalRow[]): void {
    const hasPeers = !!this.#gateway.peers;
    const listed = () => this.openTerminals.map(({ row }) => row.id).join();
    const [before, kept] = [listed(), new Set(rows.map(({ id }) => id))];
    for (const [id, held] of this.terminals) {
      if (!kept.has(id) && this.terminals.delete(id)) held.dispose();
    }
    for (const row of rows) {
      const isStarting = row.stage === "starting" && Date.now() - row.created_at < STARTING_PATIENCE_MS;
      const isAnothers = hasPeers && isStarting && !this.commands.has(row.id);
      if (!this.terminals.has(row.id) && !isAnothers) this.terminals.set(row.id, this.#hold(row));
      this.terminals.get(row.id)?.conform(row, hasPeers);
    }
    if (listed() !== before) this.emit("changed", "terminals", undefined);
  }

  #hold(row: TerminalRow): HeldTerminal {
    const host = row.host_id === null ? undefined : this.hosts.get(row.host_id)?.host;
    const held: HeldTerminal = new HeldTerminal(row, {
      database: this.#gateway.database,
      screens: this.#screens,
      command: this.commands.get(row.id),
      connect: async (signal) => (host ? (await host.awaitLink(signal)).connection : this.#reachBox(row)),
      mayAnswer: () => this.#leads,
      onStored: () => void this.refresh().catch(logged("workbench_failed")),
      onChange: () => this.emit("terminal", held),
    });
    return held;
  }

  async #reachBox(terminal: TerminalRow): Promise<KeeperConnection | null> {
    const { generation } = terminalRecordIn(terminal);
    if (generation === null) throw new HoldfastError("corrupt", "The terminal's record is damaged. Close it.");
    const box = await boxRow(this.#gateway.database, terminal.box_id ?? "");
    if (!box) return null;
    return this.#gateway.tenants.of(this.#orgId).lifecycle.route(storedIn(box).record, generation).connect();
  }
}
