// Puts a gateway together, runs it, and takes it down again. No box stops for that.
import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import type { Server } from "node:http";
import type { AddressInfo, ListenOptions } from "node:net";
import { hostname } from "node:os";
import { HoldfastError } from "../api/errors.ts";
import { ensureKeeper } from "../box/drivers/namespace/binary.ts";
import { withLock } from "../keeper/lock.ts";
import { SqlBoxStore } from "../store/boxes.ts";
import { openDatabase } from "../store/database.ts";
import type { Queries } from "../store/tables.ts";
import { deferred, ignore, Turns, within } from "../support/async.ts";
import { errorMessage, explained } from "../support/failures.ts";
import { hostAndPort, quoted } from "../support/text.ts";
import { RateLimit } from "./access/rate-limit.ts";
import { Watches } from "./access/watches.ts";
import { auditSweep } from "./audit.ts";
import { bootstrap, checkDatabaseKind } from "./bootstrap.ts";
import type { GatewayConfig } from "./config.ts";
import { createListener, Front } from "./front.ts";
import type { Gateway } from "./gateway.ts";
import { Ingress } from "./ingress/ingress.ts";
import { log, logged } from "./log.ts";
import { openMetrics } from "./metrics.ts";
import { Tenants } from "./orgs/tenants.ts";
import { Traffic } from "./sandboxes/activity.ts";
import { checkHome, discardUnfinished, recoverBoxes } from "./sandboxes/recovery.ts";
import { commandDriver, opDriver } from "./secrets/drivers.ts";
import { beginUpkeep } from "./upkeep.ts";
import { Vault } from "./vault.ts";
import { directoryOf } from "./workspaces/ports.ts";
import { recoverWorkspaces } from "./workspaces/recovery.ts";
import { SetupRunner } from "./workspaces/setup-runner.ts";

// Calls wait this long for workspaces to be brought back. The rest of that goes on beside them.
const RECOVERY_PATIENCE_MS = 5000;
// Whatever is cut short after this is finished at the next start, as after a kill.
const LEAVING_PATIENCE_MS = 3000;
// The last gateway may still be on its way out.
const LOCK_PATIENCE_MS = 2 * LEAVING_PATIENCE_MS;
const BACKLOG = 4096;

export interface Serving {
  /** Called once, when calls are being taken. */
  onReady(url: string): void;
  signal: AbortSignal;
}

function listen(server: Server, where: ListenOptions, what: string): Promise<void> {
  return new Promise((resolve, reject) => {
    server.once("error", (error) => {
      reject(
        new HoldfastError(
          "unavailable",
          `${errorMessage(explained(`listen on ${what}`, error))} Choose another with --listen.`,
        ),
      );
    });
    server.listen({ ...where, backlog: BACKLOG }, () => {
      server.on("error", logged("listener_failed"));
      resolve();
    });
  });
}

function urlOf({ publicUrl, tls, listen: { host } }: GatewayConfig, port: number): URL {
  const name = host === "0.0.0.0" || host === "::" ? hostname() : host;
  return new URL(publicUrl ?? `${tls ? "https" : "http"}://${hostAndPort(name, port)}`);
}

async function hasSealed(database: Queries): Promise<boolean> {
  const one = (table: "secrets" | "tokens") =>
    database.selectFrom(table).select("name").where("sealed", "is not", null).limit(1);
  return !!((await one("secrets").executeTakeFirst()) ?? (await one("tokens").executeTakeFirst()));
}

function assemble(given: Pick<Gateway, "config" | "url" | "closing" | "database" | "vault">): Gateway {
  const { config, url, database, vault } = given;
  const { secretDriver: driver } = config;
  const gateway = {
    ...given,
    // In the abstract namespace, which has no file to leave behind, and which no box shares.
    apiSocket: `\0holdfast-api-${randomUUID()}`,
    store: new SqlBoxStore(database, auditSweep),
    metrics: openMetrics(database),
    watches: new Watches(),
    rateLimit: new RateLimit(config.requestsPerSecond),
    traffic: new Traffic(),
    turns: new Turns(),
    secretDriver: driver === null ? null : driver === "op" ? opDriver() : commandDriver(driver),
  } as Gateway;
  const ingress = new Ingress({
    directory: directoryOf(gateway),
    signingKey: vault.keyFor("previews"),
    isSecure: url.protocol === "https:",
  });
  return Object.assign(gateway, { tenants: new Tenants(gateway), setups: new SetupRunner(gateway), ingress });
}

async function run(config: GatewayConfig, database: Queries, { onReady, signal }: Serving): Promise<void> {
  const [outer, inner, ready] = [createListener(config.tls), createListener(null), deferred<void>()];
  await checkHome({ config, database });
  await checkDatabaseKind(config);
  const vault = await Vault.open(config.home, await hasSealed(database));
  await bootstrap({ config, database });
  await listen(outer, config.listen, hostAndPort(config.listen.host, config.listen.port));
  const { address, port } = outer.address() as AddressInfo;
  const gateway = assemble({ config, url: urlOf(config, port), closing: signal, database, vault });
  const front = new Front(gateway, ready.promise);
  front.attend(outer, "everyone");
  front.attend(inner, "workspaces");
  await listen(inner, { path: gateway.apiSocket }, "a socket for workspaces");

  await discardUnfinished(gateway);
  const { over } = await recoverWorkspaces(gateway);
  await within(RECOVERY_PATIENCE_MS, Promise.all([over, recoverBoxes(gateway).catch(logged("recovery_failed"))]));
  const stopUpkeep = await beginUpkeep(gateway);
  ready.resolve();
  log("info", "listening", {
    url: gateway.url.origin,
    address: hostAndPort(address, port),
    database: config.databaseUrl ? "postgresql" : "sqlite",
  });
  onReady(gateway.url.origin);

  if (!signal.aborted) await new Promise((resolve) => signal.addEventListener("abort", resolve));
  log("info", "stopping");
  for (const server of [outer, inner]) server.close();
  gateway.ingress.close();
  front.cutAll();
  await within(
    LEAVING_PATIENCE_MS,
    Promise.all([stopUpkeep(), gateway.tenants.close(), gateway.traffic.save(database)]).catch(ignore),
  );
}

/** Resolves once the signal has aborted, and the gateway has stopped. */
export async function serve(config: GatewayConfig, serving: Serving): Promise<void> {
  const { home, databaseUrl } = config;
  setMaxListeners(0, serving.signal);
  const patience = AbortSignal.timeout(LOCK_PATIENCE_MS);
  const lock = {
    keeper: () => ensureKeeper(home),
    path: `${home}/gateway.lock`,
    mode: "exclusive",
    signal: patience,
  } as const;
  try {
    await withLock(lock, async () => {
      const database = await openDatabase(databaseUrl ? { url: databaseUrl } : { file: `${home}/gateway.db` });
      await run(config, database, serving).finally(() => within(LEAVING_PATIENCE_MS, database.destroy()));
    });
  } catch (error) {
    if (error !== patience.reason) throw error;
    throw new HoldfastError(
      "in_use",
      `Another gateway is serving ${quoted(home)}. Stop it, or set HOLDFAST_HOME to another folder.`,
    );
  }
}
