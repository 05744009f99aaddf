// Puts all that allows a box something together, in the form that its supervisor goes by.

import { type Charter, emptyCharter } from "../../egress/charter.ts";
import type { BoundSecret } from "../../egress/tunnel.ts";
import { ANY_PROGRAM, type Entry, type Policy, plainEndpoint } from "../../policy/model.ts";
import type { Provider } from "../../policy/providers/read.ts";
import { parsePlace } from "../../policy/read/place.ts";
import { WEB_PORTS } from "../../support/urls.ts";
import { entriesIn } from "./reach.ts";
import { type Confidences, unseal } from "./sealed.ts";
import { loadPolicy, loadStoredProvider } from "./sources.ts";
import type { NetworkSpec, StoredSecret } from "./spec.ts";
import { extraCas } from "./trust.ts";

// A server that says "localhost" may be listening on either.
const LOOPBACK = ["127.0.0.1", "::1"];

/** A record's documents, read. */
export interface Sources {
  policy: Policy | null;
  providers: Provider[];
}

export function sourcesOf({ policy, providers }: NetworkSpec): Sources {
  return {
    policy: policy && loadPolicy(policy).policy,
    providers: Object.entries(providers).map(([id, document]) => loadStoredProvider(id, document)),
  };
}

export function entriesOf({ allow, allowInternet, reach }: NetworkSpec, { policy, providers }: Sources): Entry[] {
  const allowed = allow.map((text) => {
    const { host, port } = parsePlace(text, "allow");
    return plainEndpoint(host, port === null ? [...WEB_PORTS] : [port]);
  });
  const shortForms: Entry[] = [
    { key: "allow", endpoints: allowed, programs: [ANY_PROGRAM] },
    { key: "allow-internet", endpoints: allowInternet ? [plainEndpoint(null, null)] : [], programs: [ANY_PROGRAM] },
    ...(reach ? entriesIn(reach) : []),
  ];
  const all = [...(policy?.entries ?? []), ...shortForms, ...providers.map(({ entry }) => entry)];
  return all.filter(({ endpoints }) => endpoints.length > 0);
}

export function placesOf({ hosts, provider }: StoredSecret, { policy, providers }: Sources): BoundSecret["places"] {
  const named = hosts.map((text) => parsePlace(text, "A secret's host"));
  const bound = [
    ...(providers.find(({ id }) => id === provider)?.entry.endpoints ?? []),
    ...(policy?.entries ?? []).flatMap(({ endpoints }) =>
      endpoints.filter(({ credentialBinding }) => provider !== null && credentialBinding === provider),
    ),
  ];
  return [
    ...named.map(({ host, port }) => ({ host, ports: port === null ? null : [port], path: null })),
    ...bound.flatMap(({ host, ports, path }) => (host === null ? [] : [{ host, ports, path }])),
  ];
}

/** A box's network, with all that only its home can supply. */
export interface Unsealed {
  network: NetworkSpec;
  confidences: Confidences;
  extraCas: string[];
}

export function unsealed(home: string, network: NetworkSpec | null): Unsealed | null {
  return network && { network, confidences: unseal(home, network.sealed), extraCas: extraCas(network) };
}

export function charterFrom(own: Unsealed | null): Charter {
  if (!own) return emptyCharter(0);
  const { network, confidences } = own;
  const sources = sourcesOf(network);
  const { values, authorityKey, inferenceKey, proxy } = confidences;
  const { revision, ports, hostPorts, hostAddress, certificate, inference } = network;
  return {
    revision,
    entries: entriesOf(network, sources),
    secrets: network.secrets.map((secret) => {
      const { names, placeholder, header } = secret;
      return { names, placeholder, header, value: values[placeholder] ?? "", places: placesOf(secret, sources) };
    }),
    inference: inference && { ...inference, key: inferenceKey ?? undefined },
    ports,
    hostPorts,
    hostAddresses: hostAddress === null ? LOOPBACK : [hostAddress],
    proxy,
    authority: certificate === null || authorityKey === null ? null : { certificate, key: authorityKey },
    extraCas: own.extraCas,
  };
}
