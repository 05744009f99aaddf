// A stored host, with its links and its forwards.
import { userInfo } from "node:os";
import type { Duplex } from "node:stream";
import { isDeepStrictEqual } from "node:util";
import type { HostView, PlaceView } from "../../api/operations/all.ts";
import { type Access, localAccess } from "../../hosts/access.ts";
import { BulkLink } from "../../hosts/bulk.ts";
import { homeOf } from "../../hosts/commands.ts";
import { Forward } from "../../hosts/forward.ts";
import { Host } from "../../hosts/host.ts";
import type { Link } from "../../hosts/relay/link.ts";
import { parseDestination } from "../../hosts/ssh/destination.ts";
import { gatewayIdentity, type OrgIdentity } from "../../hosts/ssh/identities.ts";
import { SshAccess } from "../../hosts/ssh/ssh.ts";
import { transact } from "../../store/database.ts";
import type { HostRow } from "../../store/workbench-tables.ts";
import { isoTime } from "../../support/durations.ts";
import { errorMessage, unless } from "../../support/failures.ts";
import { log } from "../../support/log.ts";
import type { Gateway } from "../gateway.ts";
import { changeHost, type HostRecord, hostRecordIn, PLAIN_RECORD } from "./host-record.ts";

function accessTo({ destination, identity, sshConfig }: HostRecord, orgIdentity: OrgIdentity): Access {
  if (destination === null) return localAccess(unless(["ERR_SYSTEM_ERROR"], () => userInfo().shell) ?? "/bin/sh");
  return new SshAccess(parseDestination(destination), identity === "org" ? orgIdentity : gatewayIdentity(sshConfig));
}

export class HeldHost {
  readonly row: HostRow;
  readonly host: Host;
  readonly bulk: BulkLink;
  record = PLAIN_RECORD;
  readonly #gateway: Gateway;
  readonly #onChange: () => void;
  /** By their ports here. A text is why one could not listen. */
  readonly #forwards = new Map<number, { port: number; outcome: Forward | string }>();
  #told: HostView;

  constructor(gateway: Gateway, row: HostRow, orgIdentity: OrgIdentity, onChange: () => void) {
    [this.#gateway, this.row, this.#onChange] = [gateway, row, onChange];
    let access: Access;
    try {
      this.record = hostRecordIn(row);
      access = accessTo(this.record, orgIdentity);
    } catch (error) {
      access = { launch: () => Promise.reject(error), forbids: () => false, explain: async () => null };
    }
    const { destination, login, graceMs } = this.record;
    const folder = destination === null ? `${gateway.config.home}/relays` : (login?.folder ?? null);
    const onLink = (link: Link) => this.#remember(link);
    this.host = new Host({ name: row.name, access, address: { name: row.id, folder }, graceMs, onLink });
    this.bulk = new BulkLink(this.host);
    this.#told = this.view;
    this.host.on("change", () => this.#tell());
  }

  get place(): PlaceView {
    return { kind: "host", id: this.row.id, name: this.row.name };
  }

  get view(): HostView {
    const [{ id, name, creator, created_at }, { status, since, problem, offered }] = [this.row, this.host.state];
    const { destination, sshConfig, identity, graceMs, login, forwards } = this.record;
    return {
      id,
      name,
      destination,
      ssh_config: sshConfig,
      identity,
      grace_ms: graceMs,
      status,
      since: isoTime(since),
      problem,
      offered_key: offered && { type: offered.type, fingerprint: offered.fingerprint },
      platform: login?.platform ?? null,
      home: login?.home ?? null,
      forwards: forwards.map(({ port, localPort }) => {
        const { outcome } = this.#forwards.get(localPort) ?? {};
        return { port, local_port: localPort, problem: typeof outcome === "string" ? outcome : null };
      }),
      created_by: creator,
      created_at: isoTime(created_at),
    };
  }

  async dial(port: number, signal?: AbortSignal): Promise<Duplex> {
    return (await this.bulk.machine()).dial(port, signal);
  }

  /** Goes by the row as it is now. Of several gateways, only one listens for the forwards. */
  async conform(row: HostRow, listens: boolean): Promise<void> {
    this.record = unless(["corrupt", "unsupported"], () => hostRecordIn(row)) ?? this.record;
    void this.host.setGrace(this.record.graceMs);
    const wanted = new Map(listens ? this.record.forwards.map(({ port, localPort }) => [localPort, port]) : []);
    for (const [localPort, { port, outcome }] of this.#forwards) {
      if (wanted.get(localPort) === port) continue;
      if (outcome instanceof Forward) outcome.close();
      this.#forwards.delete(localPort);
    }
    for (const [localPort, port] of wanted) {
      if (this.#forwards.get(localPort)?.outcome instanceof Forward) continue;
      const outcome = await Forward.open(localPort, () => this.dial(port)).catch(errorMessage);
      this.#forwards.set(localPort, { port, outcome });
    }
    this.#tell();
  }

  /** For one that has been removed, its relay is told to hang up on whatever it still has. */
  close({ isRemoved = false } = {}): void {
    this.host.removeAllListeners("change");
    if (isRemoved) void this.host.dismissRelay().then(() => this.host.close());
    else this.host.close();
    for (const { outcome } of this.#forwards.values()) if (outcome instanceof Forward) outcome.close();
  }

  #tell(): void {
    const [before, { view }] = [this.#told, this];
    if (isDeepStrictEqual(before, view)) return;
    this.#told = view;
    const { name: host, id: host_id, status, problem } = view;
    if (status !== before.status) log(problem ? "warn" : "info", "host", { host, host_id, status, problem });
    this.#onChange();
  }

  async #remember({ folder, platform, env }: Link): Promise<void> {
    const login = { folder, platform, home: homeOf(env).slice(0, 4096) };
    if (isDeepStrictEqual(login, this.record.login)) return;
    await transact(this.#gateway.database, (queries) => changeHost(queries, this.row.id, () => ({ login })));
    this.record = { ...this.record, login };
  }
}
