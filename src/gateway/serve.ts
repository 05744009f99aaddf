// Puts a gateway together, runs it, and takes it down again. No box stops for that.
import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import type { AddressInfo, Server } from "node:net";
import { hostname } from "node:os";
import { ClusterApi } from "../box/drivers/kubernetes/api.ts";
import { Cluster } from "../box/drivers/kubernetes/cluster.ts";
import { issue } from "../egress/tls/authority.ts";
import { SqlBoxStore } from "../store/boxes.ts";
import { founding, openDatabase, openLeaseLane } from "../store/database.ts";
import type { Queries } from "../store/tables.ts";
import { deferred, ignore, Turns, within } from "../support/async.ts";
import { log, logged } from "../support/log.ts";
import { listen } from "../support/sockets.ts";
import { hostAndPort, randomId } from "../support/text.ts";
import { RateLimit } from "./access/rate-limit.ts";
import { Watches } from "./access/watches.ts";
import { auditSweep } from "./audit.ts";
import { bootstrap, checkDatabaseKind } from "./bootstrap.ts";
import { adminLink } from "./browser/links.ts";
import type { ClusterConfig } from "./cluster/config.ts";
import { checkPlace, foundCluster } from "./cluster/founding.ts";
import { KeyFile } from "./cluster/keys.ts";
import { Sweeper } from "./cluster/sweeper.ts";
import type { GatewayConfig } from "./config.ts";
import { Credentials } from "./e2b/credentials.ts";
import { createListener, Front } from "./front.ts";
import type { Gateway } from "./gateway.ts";
import { checkHome, checkPeers, holdingHome, mayHavePeers } from "./home.ts";
import { Ingress } from "./ingress/ingress.ts";
import { openMetrics } from "./metrics.ts";
import { Tenants } from "./orgs/tenants.ts";
import { Peers } from "./peers/peers.ts";
import { connectionName } from "./peers/presence.ts";
import { addPoolMetrics } from "./pool/metrics.ts";
import { Pool } from "./pool/pool.ts";
import { Traffic } from "./sandboxes/activity.ts";
import { discardUnfinished, dissolvePool, recoverBoxes, reportStrays } from "./sandboxes/recovery.ts";
import { commandDriver, opDriver } from "./secrets/drivers.ts";
import { beginUpkeep } from "./upkeep.ts";
import { Vault } from "./vault.ts";
import { Workbench } from "./workbench/workbench.ts";
import { directoryOf } from "./workspaces/ports.ts";
import { recoverWorkspaces } from "./workspaces/recovery.ts";
import { SetupRunner } from "./workspaces/setup-runner.ts";

// Calls wait this long for workspaces to be brought back. The rest of that goes on beside them.
const RECOVERY_PATIENCE_MS = 5000;
// Whatever is cut short after this is finished at the next start, as after a kill.
const LEAVING_PATIENCE_MS = 3000;
// The last gateway may still be on its way out.
const LOCK_PATIENCE_MS = 2 * LEAVING_PATIENCE_MS;

export interface Serving {
  /** Called once, when calls are being taken. `link` signs a browser in as the admin. */
  onReady(url: string, link: string | null): void;
  signal: AbortSignal;
}

interface Storage {
  database: Queries;
  /** For leases. With no pool, or no server, it is the same. */
  lane: Queries;
  /** What tells this run's connections from those of other gateways. */
  run: string;
}

function placeOf({ listen: { host } }: GatewayConfig, port: number): string {
  return hostAndPort(host === "0.0.0.0" || host === "::" ? hostname() : host, port);
}

async function hasSealed(database: Queries): Promise<boolean> {
  const one = (table: "secrets" | "tokens") =>
    database.selectFrom(table).select("name").where("sealed", "is not", null).limit(1);
  return !!((await one("secrets").executeTakeFirst()) ?? (await one("tokens").executeTakeFirst()));
}

/** Checks that the home and the database belong together, and gives a new pair its key and its first token. */
function found(config: GatewayConfig, database: Queries): Promise<Vault> {
  return founding(database, async () => {
    const { home, cluster } = config;
    await checkPlace(database, cluster);
    if (!cluster) await checkHome({ config, database });
    await checkDatabaseKind(config);
    const vault = await (cluster
      ? Vault.open(`${cluster.keysFolder}/${KeyFile.vault}`, true)
      : Vault.open(`${home}/keys/gateway`, await hasSealed(database)));
    await checkPeers({ config, database, vault });
    await (cluster ? foundCluster(database, cluster) : bootstrap({ config, database }));
    // The home's lock says that they have all gone.
    if (!mayHavePeers(config)) await database.deleteFrom("gateways").execute();
    return vault;
  });
}

function clusterOf(gateway: Gateway, api: ClusterApi, { settings, keys }: ClusterConfig): Cluster {
  const sweeper = new Sweeper(gateway);
  const cluster: Cluster = new Cluster(api, settings, keys.authority, (pod) => sweeper.hear(cluster, pod));
  return cluster;
}

/** With a certificate that it makes for itself, so there is none to renew. */
async function listenForMembers(front: Front, host: string, cluster: ClusterConfig): Promise<Server> {
  const { cert, key } = issue(cluster.keys.authority, cluster.membersName, { isLasting: true });
  const server = createListener({ cert: Buffer.from(cert), key: Buffer.from(key) });
  const port = cluster.settings.membersPort;
  front.attend(server, "members");
  await listen(server, { host, port }, hostAndPort(host, port));
  return server;
}

function assemble(
  given: Pick<Gateway, "config" | "name" | "closing" | "vault">,
  storage: Storage,
  api: ClusterApi | null,
): Gateway {
  const [{ config, name, vault }, { database, lane, run }] = [given, storage];
  const { secretDriver: driver, memberLeaseMs } = config;
  const url = new URL(config.publicUrl ?? `${config.tls ? "https" : "http"}://${name}`);
  const gateway = {
    ...given,
    url,
    database,
    // In the abstract namespace, which has no file to leave behind, and which no box shares.
    apiSocket: `\0holdfast-api-${randomUUID()}`,
    store: new SqlBoxStore(database, auditSweep, mayHavePeers(config)),
    e2bCredentials: new Credentials(given),
    metrics: openMetrics(database),
    rateLimit: new RateLimit(config.requestsPerSecond),
    traffic: new Traffic(),
    secretDriver: driver === null ? null : driver === "op" ? opDriver() : commandDriver(driver),
  } as Gateway;
  const pool = memberLeaseMs === null ? null : new Pool(gateway, lane, memberLeaseMs);
  const peers = pool && mayHavePeers(config) ? new Peers(gateway, lane, pool.leaseMs, run) : null;
  if (pool) addPoolMetrics(gateway.metrics.registry, pool);
  return Object.assign(gateway, {
    cluster: api && config.cluster && clusterOf(gateway, api, config.cluster),
    pool,
    peers,
    turns: peers?.turns ?? new Turns(),
    watches: new Watches((org) => peers?.tell({ about: "access", org })),
    tenants: new Tenants(gateway),
    workbench: new Workbench(gateway),
    setups: new SetupRunner(gateway),
    ingress: new Ingress({
      directory: directoryOf(gateway),
      signingKey: vault.keyFor("previews"),
      isSecure: url.protocol === "https:",
    }),
  });
}

async function recover(gateway: Gateway): Promise<void> {
  if (!gateway.pool) await dissolvePool(gateway);
  await discardUnfinished(gateway);
  const { over } = await recoverWorkspaces(gateway);
  const boxes = recoverBoxes(gateway).then(() => reportStrays(gateway));
  await within(RECOVERY_PATIENCE_MS, Promise.all([over, boxes.catch(logged("recovery_failed"))]));
}

async function run(config: GatewayConfig, storage: Storage, { onReady, signal }: Serving): Promise<void> {
  const [outer, inner, ready] = [createListener(config.tls), createListener(null), deferred<void>()];
  const { database } = storage;
  const vault = await found(config, database);
  const api = config.cluster && (await ClusterApi.open(config.cluster.settings.namespace));
  await listen(outer, config.listen, hostAndPort(config.listen.host, config.listen.port));
  const { address, port } = outer.address() as AddressInfo;
  const gateway = assemble({ config, name: placeOf(config, port), closing: signal, vault }, storage, api);
  const { pool, peers } = gateway;
  const front = new Front(gateway, ready.promise);
  front.attend(outer, "everyone");
  front.attend(inner, "workspaces");
  await listen(inner, { path: gateway.apiSocket }, "a socket for workspaces");
  await gateway.cluster?.pods.start(signal);
  const forMembers = config.cluster && (await listenForMembers(front, config.listen.host, config.cluster));

  pool?.start();
  if (config.databaseUrl) await peers?.start(config.databaseUrl);
  await recover(gateway);
  await gateway.workbench.start();
  const stopUpkeep = await beginUpkeep(gateway);
  const link = await adminLink(gateway).catch(logged("link_failed"));
  ready.resolve();
  log("info", "listening", {
    url: gateway.url.origin,
    address: hostAndPort(address, port),
    database: config.databaseUrl ? "postgresql" : "sqlite",
  });
  onReady(gateway.url.origin, link ?? null);

  if (!signal.aborted) await new Promise((resolve) => signal.addEventListener("abort", resolve));
  log("info", "stopping");
  for (const server of [outer, inner, forMembers]) server?.close();
  pool?.close();
  gateway.ingress.close();
  front.cutAll();
  gateway.workbench.close();
  const ending = Promise.all([stopUpkeep(), gateway.tenants.close(), gateway.traffic.save(database)]);
  await within(LEAVING_PATIENCE_MS, ending.catch(ignore));
  if (peers) await within(LEAVING_PATIENCE_MS, peers.close().catch(ignore));
  api?.close();
}

/** Resolves once the signal has aborted, and the gateway has stopped. */
export function serve(config: GatewayConfig, serving: Serving): Promise<void> {
  const { home, databaseUrl: url } = config;
  setMaxListeners(0, serving.signal);
  return holdingHome(config, LOCK_PATIENCE_MS, async () => {
    const id = randomId();
    const database = await openDatabase(url ? { url, name: connectionName(id) } : { file: `${home}/gateway.db` });
    const lane = url && mayHavePeers(config) ? await openLeaseLane(url) : database;
    const closeAll = () => Promise.all([...new Set([database, lane])].map((each) => each.destroy()));
    await run(config, { database, lane, run: id }, serving).finally(() => within(LEAVING_PATIENCE_MS, closeAll()));
  });
}
