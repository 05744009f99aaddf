// What a policy, the short forms and the secrets do together that none of them shows alone.
import { hostsCanMeet } from "../../policy/hosts.ts";
import { type Endpoint, type Entry, HOST_ALIASES, isInspected } from "../../policy/model.ts";
import { Rules } from "../../policy/rules.ts";
import { quoted } from "../../support/text.ts";
import { placesOf, type Sources } from "./charter.ts";
import type { NetworkSpec } from "./spec.ts";

const MAX_KEYS_SHOWN = 5;
// Of a secret's host and an endpoint. A warning is not worth more than some tens of milliseconds.
const MAX_PAIRS_COMPARED = 100_000;

function portsMeet(a: number[] | null, b: number[] | null): boolean {
  return !a || !b || a.some((port) => b.includes(port));
}

function unusableSecrets({ secrets }: NetworkSpec, sources: Sources, entries: readonly Entry[]): string[] {
  const opened = entries
    .flatMap(({ endpoints }) => endpoints)
    .filter((each) => !each.skipTls && each.protocol !== "tcp");
  const isAllowed = ({ host, ports }: { host: string; ports: number[] | null }) =>
    opened.some((endpoint) => hostsCanMeet(endpoint.host, host) && portsMeet(endpoint.ports, ports));
  const wayOut =
    "Allow one of its hosts, or one with a credential_binding to its provider, with neither `tls: skip` nor `protocol: tcp`.";
  const places = secrets.map((secret) => placesOf(secret, sources));
  if (places.flat().length * opened.length > MAX_PAIRS_COMPARED) return [];
  return secrets
    .filter(({ header }, index) => header === undefined && !places[index]?.some(isAllowed))
    .map(({ names }) => `The secret ${names[0]} can be sent nowhere. ${wayOut}`);
}

/** The short forms are for any program, and the whole internet has every server by its address too. */
function waysRound({ allow, allowInternet }: NetworkSpec, entries: readonly Entry[]): string[] {
  if (allow.length === 0 && !allowInternet) return [];
  const rules = new Rules(entries);
  const isOpen = ({ host, ports }: Endpoint) =>
    ports?.some((port) => {
      const passage = rules.judge({ host: host ?? "", port, programs: [] });
      return passage.verdict === "allow" && !passage.inspected;
    });
  const keysWith = (test: (endpoint: Endpoint) => unknown) =>
    entries.filter(({ endpoints }) => endpoints.filter(isInspected).some(test)).map(({ key }) => quoted(key));
  const [cause, keys] = allowInternet
    ? ["the whole internet is allowed", keysWith(({ host }) => !HOST_ALIASES.includes(host ?? ""))]
    : ["other programs are allowed the same host", keysWith(isOpen)];
  return keys.length === 0
    ? []
    : [`A box can go round the request rules of ${keys.slice(0, MAX_KEYS_SHOWN).join(", ")}, since ${cause}.`];
}

export function networkWarnings(network: NetworkSpec, sources: Sources, entries: readonly Entry[]): string[] {
  return [...waysRound(network, entries), ...unusableSecrets(network, sources, entries)];
}
