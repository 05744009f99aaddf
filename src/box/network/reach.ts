// A network that is given as lists, for every program and every port, as E2B's clients give it. No option has this form.
import { randomBytes } from "node:crypto";
import { canonicalAddress, parseRange, touchesBlocked } from "../../policy/addresses.ts";
import { ANY_PROGRAM, type Endpoint, type Entry, plainEndpoint } from "../../policy/model.ts";
import { parsePlace, placeText } from "../../policy/read/place.ts";
import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import type { Draft } from "./compose.ts";
import type { AddedHeader, ReachRequest } from "./options.ts";
import { checkedValue } from "./secrets.ts";
import type { Reach, StoredSecret } from "./spec.ts";

const PLACEHOLDER_BYTES = 16;

function isRange(text: string): boolean {
  return text.includes("/") && !text.includes("://");
}

function checkedRange(text: string): string {
  if (parseRange(text)) return text;
  throw invalid(`${quoted(text)} is not an address or a range. Write it like "8.8.8.0/24".`);
}

function checkedHost(text: string): string {
  const range = isRange(text) && parseRange(checkedRange(text));
  if (range && touchesBlocked(range))
    throw invalid(`${quoted(text)} takes in loopback or link-local addresses, which nothing can allow. Narrow it.`);
  if (range) return text;
  const { host, port } = parsePlace(text, "The list of allowed hosts");
  return placeText(host, port);
}

function secretFor({ host, name }: AddedHeader): StoredSecret {
  const place = parsePlace(host, "A rule for headers");
  // It only names the value in the sealed part of the record. The box is never given it.
  const placeholder = `holdfast-header-${randomBytes(PLACEHOLDER_BYTES).toString("hex")}`;
  return { names: [], placeholder, hosts: [placeText(place.host, place.port)], provider: null, header: name };
}

/** In place of the lists and the headers that it had. */
export function withReach(draft: Draft, { hosts, internetExcept, headers }: ReachRequest): Draft {
  const kept = draft.network.secrets.filter(({ header }) => header === undefined);
  const added = headers.map((header) => [secretFor(header), header] as const);
  const values = Object.fromEntries([
    ...kept.map(({ placeholder }) => [placeholder, draft.confidences.values[placeholder]]),
    ...added.map(([{ placeholder }, { name, value }]) => [placeholder, checkedValue(value, `The header ${name}`)]),
  ]);
  // Where there are exceptions it is not `allowInternet`, so that a supervisor that knows of none allows nothing.
  const allowInternet = internetExcept?.length === 0;
  const reach: Reach = {
    hosts: [...new Set(hosts.map(checkedHost))],
    internetExcept: allowInternet ? null : (internetExcept?.map(checkedRange) ?? null),
  };
  const secrets = [...kept, ...added.map(([secret]) => secret)];
  return {
    ...draft,
    network: { ...draft.network, allow: [], allowInternet, reach, secrets },
    confidences: { ...draft.confidences, values },
  };
}

export function entriesIn({ hosts, internetExcept }: Reach): Entry[] {
  const places = hosts.filter((text) => !isRange(text)).map((text) => parsePlace(text, "allow"));
  const allowed = places.map(({ host, port }) => plainEndpoint(host, port === null ? null : [port]));
  // Only where names are looked up anyway may one lead to a listed address, since a lookup carries its name out.
  const addresses = places.filter(({ host, port }) => port === null && canonicalAddress(host));
  const allowedIps = [...hosts.filter(isRange), ...addresses.map(({ host }) => host)];
  if (allowedIps.length > 0) allowed.push({ ...plainEndpoint(null, null), allowedIps, byAddressOnly: !internetExcept });
  const internet: Endpoint[] = internetExcept ? [{ ...plainEndpoint(null, null), deniedIps: internetExcept }] : [];
  return [
    { key: "allow", endpoints: allowed, programs: [ANY_PROGRAM] },
    { key: "allow-internet", endpoints: internet, programs: [ANY_PROGRAM] },
  ];
}
