// The configuration that the flags of `holdfast serve` stand for.
import { accessSync, constants, mkdirSync, realpathSync } from "node:fs";
import { isIP } from "node:net";
import { resolve } from "node:path";
import { defaultHome, openHome } from "../../box/home.ts";
import { isLoopback } from "../../egress/upstream/proxy.ts";
import { type ClusterConfig, readClusterConfig } from "../../gateway/cluster/config.ts";
import type { Address, GatewayConfig, StorageConfig } from "../../gateway/config.ts";
import { bounded } from "../../gateway/orgs/settings.ts";
import { DEFAULT_POOL } from "../../gateway/workspaces/homes.ts";
import { gatewayUrl } from "../../remote/credentials.ts";
import { DAY_MS, HOUR_MS, MINUTE_MS, parseDuration, SECOND_MS } from "../../support/durations.ts";
import { explained, invalid } from "../../support/failures.ts";
import { log } from "../../support/log.ts";
import { isWithin } from "../../support/paths.ts";
import { quoted } from "../../support/text.ts";
import type { Values } from "../command.ts";
import { splitPair } from "../values.ts";
import { addressIn, LOOPBACK } from "./addresses.ts";
import { readPem } from "./pem.ts";
import type { SERVE_FLAGS } from "./serve-flags.ts";

const DEFAULT_PORT = "7420";

type Flags = Values<typeof SERVE_FLAGS>;

function tlsFor({ host }: Address, flags: Flags): GatewayConfig["tls"] {
  const { "tls-cert": cert, "tls-key": key } = flags;
  if (cert !== undefined && key !== undefined) return { cert: readPem(cert), key: readPem(key) };
  if (cert !== undefined || key !== undefined) throw invalid("Give both --tls-cert and --tls-key.");
  if (isLoopback(host) || flags["allow-plain-http"]) return null;
  throw invalid(
    `On ${host}, tokens would cross the network in the clear. Give --tls-cert and --tls-key, or --allow-plain-http ` +
      "behind a proxy that has TLS.",
  );
}

function publicUrlIn(text: string): string {
  const url = gatewayUrl(text);
  if (new URL(url).origin === url) return url;
  throw invalid("--public-url cannot have a path. Give the gateway a hostname of its own.");
}

function databaseUrlIn({ database }: Pick<Flags, "database">): string | null {
  if (database !== undefined && /^[^/]*\/\/[^/:]*:.*@|[?&]password=/.test(database)) {
    process.title = `holdfast ${process.argv[2]}`; // this overwrites the arguments that `ps` shows
    const message =
      "Other users can read a flag while it starts. Put that URL in HOLDFAST_DATABASE, or set PGPASSWORD.";
    log("warn", "password_in_flag", { message });
  }
  return database ?? (process.env.HOLDFAST_DATABASE?.trim() || null);
}

function folderAt(path: string, flag: string): string {
  try {
    mkdirSync(path, { recursive: true, mode: 0o700 });
    return realpathSync.native(path);
  } catch (error) {
    throw explained(`use ${quoted(path)} for ${flag}`, error);
  }
}

function programAt(path: string): string {
  try {
    accessSync(path, constants.X_OK);
    return resolve(path);
  } catch (error) {
    throw explained(`run ${quoted(path)} for --secret-driver`, error);
  }
}

function poolsIn(home: string, pairs: string[]): Map<string, string> {
  const pools = new Map<string, string>();
  for (const [name, path] of pairs.map(splitPair)) {
    if (!path || !/^[a-z][a-z0-9-]{0,29}$/.test(name) || name === DEFAULT_POOL || pools.has(name)) {
      throw invalid('A pool is NAME=FOLDER, such as fast=/mnt/ssd, with a name of its own that is not "default".');
    }
    const folder = folderAt(path, "a pool");
    // Each org's folder in one would be taken for the same org's in the other.
    if ([`${home}/orgs`, ...pools.values()].some((other) => isWithin(folder, other) || isWithin(other, folder))) {
      throw invalid(`The pool ${name} overlaps another. Give it a folder of its own.`);
    }
    pools.set(name, folder);
  }
  return pools;
}

function workspacePoolIn(text: string | undefined, pools: Map<string, string>): string | null {
  const [name] = text === undefined ? [] : splitPair(text);
  if (name === undefined || name === DEFAULT_POOL || pools.has(name)) return name ?? null;
  throw invalid(`There is no storage pool ${quoted(name)}. Add it with --storage-pool NAME=FOLDER.`);
}

function durationIn(text: string, flag: string, leastMs: number, mostMs: number): number {
  return bounded(parseDuration(text, flag), flag, leastMs, mostMs);
}

function memberLeaseIn({ "no-supervisor": hasPool, kubernetes, "pool-lease": lease }: Flags): number | null {
  if (hasPool || kubernetes !== undefined) return durationIn(lease ?? "2s", "--pool-lease", SECOND_MS / 2, MINUTE_MS);
  if (lease === undefined) return null;
  throw invalid("--pool-lease is for a gateway that has a pool. Add --no-supervisor.");
}

function clusterIn(flags: Flags): ClusterConfig | null {
  if (flags.kubernetes === undefined) return null;
  const others = ["storage-pool", "workspace-pool", "workspace-home-root", "new-admin-token"] as const;
  const given = others.find((name) => [flags[name] || []].flat().length > 0);
  if (given)
    throw invalid(`--${given} is for a gateway on a machine of its own. docs/kubernetes.md says what a cluster has.`);
  return readClusterConfig(flags.kubernetes);
}

function checked(text: string, isGood: boolean, wanted: string): string {
  if (isGood) return text;
  throw invalid(`${wanted}, and ${quoted(text)} is not that.`);
}

function ingressAddressIn(text: string | undefined, { host }: Address): string | null {
  if (text !== undefined) return checked(text, isIP(text) > 0, "--ingress-address takes an IP address");
  return host === "localhost" ? LOOPBACK : isIP(host) && !/^[0:.]+$/.test(host) ? host : null;
}

export function storageConfig(flags: Pick<Flags, "database" | "storage-pool">): StorageConfig {
  const [databaseUrl, home] = [databaseUrlIn(flags), openHome(defaultHome())];
  return { home, databaseUrl, pools: poolsIn(home, flags["storage-pool"]) };
}

export function gatewayConfig(flags: Flags): GatewayConfig {
  const { "workspace-pool": pool, "workspace-home-root": homeRoot, "secret-driver": driver } = flags;
  const [domain, rate] = [flags["preview-domain"]?.toLowerCase() ?? "localhost", flags["rate-limit"] ?? "500"];
  const [listen, cluster] = [addressIn(flags.listen ?? DEFAULT_PORT), clusterIn(flags)];
  const [tls, pairs] = [tlsFor(listen, flags), [...flags["storage-pool"], ...(pool?.includes("=") ? [pool] : [])]];
  const { home, databaseUrl, pools } = storageConfig({ ...flags, "storage-pool": pairs });
  return {
    home,
    cluster,
    listen,
    tls,
    publicUrl: flags["public-url"] === undefined ? null : publicUrlIn(flags["public-url"]),
    databaseUrl,
    pools,
    workspacePool: workspacePoolIn(pool, pools),
    workspaceHomeRoot: homeRoot === undefined ? null : folderAt(homeRoot, "--workspace-home-root"),
    previewDomain: checked(domain, /^([a-z0-9-]+\.)*[a-z][a-z0-9-]*$/.test(domain), "--preview-domain takes a domain"),
    ingressAddress: ingressAddressIn(flags["ingress-address"], listen),
    secretDriver: driver?.includes("/") ? programAt(driver) : (driver ?? null),
    leaseMs: durationIn(flags["client-lease"] ?? "60s", "--client-lease", SECOND_MS, DAY_MS),
    memberLeaseMs: memberLeaseIn(flags),
    requestsPerSecond: Number(checked(rate, /^[1-9]\d{0,6}$/.test(rate), "--rate-limit takes a whole number above 0")),
    auditRetentionMs: durationIn(flags["audit-retention"] ?? "365d", "--audit-retention", HOUR_MS, 36_500 * DAY_MS),
    newAdminToken: flags["new-admin-token"],
  };
}
