// How an org's member reaches registries: with nothing of the operator's, and only where the org's fence allows.
import { HoldfastError } from "../../../api/errors.ts";
import { namedAuthorities, trusting } from "../../../egress/tls/trust.ts";
import { connector } from "../../../egress/upstream/connect.ts";
import type { RegistryAccess } from "../../../image/registry/access.ts";
import { type Fence, isOpened, whyHostFenced } from "../../../policy/fence.ts";
import { errorCode } from "../../../support/failures.ts";
import { RecentMap } from "../../../support/recent-map.ts";
import { serverOf } from "../../../support/urls.ts";

/** A registry can redirect each request to a new host. */
const MAX_HOSTS_KEPT = 64;

function plainRefusal({ host }: URL): HoldfastError {
  const wayOut = "Serve it over TLS, or have a platform admin add its address to the org's open_ranges";
  return new HoldfastError(
    "permission_denied",
    `${host} uses plain HTTP, which anyone on the way can change. ${wayOut}.`,
  );
}

/**
 * `fence` is asked for each new connection. Of `env`, only the proxy's variables and the extra authorities are read.
 */
export function fencedAccess(
  fence: () => Fence | Promise<Fence>,
  env: NodeJS.ProcessEnv = process.env,
): RegistryAccess {
  /** For each host, as it was last looked up: whether the operator has opened that port of all its addresses. */
  const opened = new RecentMap<string, (port: number) => boolean>(MAX_HOSTS_KEPT);
  const vet = async (url: URL, addresses: readonly string[]) => {
    const [current, { host, port }] = [await fence(), serverOf(url)];
    const why = whyHostFenced(current, host, addresses, port);
    if (why !== null) throw new HoldfastError("permission_denied", `${url.host} is closed to this org: ${why}.`);
    const isOpen = (at: number) => addresses.length > 0 && addresses.every((each) => isOpened(current, each, at));
    opened.set(host, isOpen);
    if (url.protocol !== "https:" && !isOpen(port)) throw plainRefusal(url);
  };
  // It cannot wait for a lookup, so it only spares a try that is bound to fail. `vet` is what holds the rule.
  const allowsPlainHttp = (url: URL) => {
    const { host, port } = serverOf(url);
    return opened.get(host)?.(port) ?? true;
  };
  const connect = connector(env, {
    kind: "a registry",
    trust: () => trusting(namedAuthorities(env)),
    howToTrust: () => "ask a platform admin to name its file in the gateway's NODE_EXTRA_CA_CERTS",
    vet,
  });
  return {
    connect: (url, signal) =>
      connect(url, signal).catch((error) => {
        throw errorCode(error) === "protocol" && !allowsPlainHttp(url) ? plainRefusal(url) : error;
      }),
    allowsPlainHttp,
    credentials: async () => null,
    mirrors: () => [],
  };
}
