// Endpoints that one connection can match have to agree on how it is handled.
import { specificityOf } from "../glob.ts";
import { canonicalHost, hostsCanMeet } from "../hosts.ts";
import { obtain } from "../memo.ts";
import type { ReadEndpoint } from "./endpoint.ts";
import { type Outline, outlineOf, outlinesAgree } from "./outline.ts";
import { Scope } from "./path-globs.ts";

type Settings = [name: string, valueOf: (read: ReadEndpoint) => unknown][];

const CONNECTION_SETTINGS: Settings = [
  ["tls", ({ endpoint }) => endpoint.skipTls],
  ["allowed_ips", ({ endpoint }) => [...new Set(endpoint.allowedIps.map((ip) => ip.toLowerCase()))].sort().join()],
  ["protocol", ({ endpoint }) => endpoint.protocol === "tcp"],
];

// The signing region is not here, as one that is left out follows from the host that is asked for.
const REQUEST_SETTINGS: Settings = [
  ["protocol", ({ endpoint }) => endpoint.protocol],
  ["enforcement", ({ endpoint }) => endpoint.enforce],
  ["allow_encoded_slash", ({ endpoint }) => endpoint.allowEncodedSlash],
  ["request_body_credential_rewrite", ({ endpoint }) => endpoint.rewriteBody],
  ["websocket_credential_rewrite", ({ endpoint }) => endpoint.rewriteWebSocket],
  ["credential_signing", ({ written }) => written.credential_signing],
  ["signing_service", ({ written }) => written.signing_service],
  ["credential_binding", ({ endpoint }) => endpoint.credentialBinding],
  ["max_body_bytes", ({ endpoint }) => endpoint.maxBodyBytes],
  ["strict_tool_names", ({ endpoint }) => endpoint.strictToolNames],
];

interface Member {
  read: ReadEndpoint;
  order: number;
  /** The same for those that agree on every setting. */
  camp: string;
  /** Of its host: the cheap way to tell most pairs apart. */
  outline: Outline;
  /** Null if paths play no part. */
  scope: Scope | null;
}

/** The labels that every host that it matches ends with: a whole name, or else a text that begins with a dot. */
function fixedEnd(host: string | null): string {
  return host === null ? "" : canonicalHost(host).replace(/^.*\*[^.]*/s, "");
}

/** Two hosts can meet only if the fixed end of one is among these of the other. */
function endsWithin(end: string): string[] {
  const ends = [end, ""];
  for (let dot = end.indexOf(".", 1); dot > 0; dot = end.indexOf(".", dot + 1)) ends.push(end.slice(dot));
  return ends;
}

function canMeet(a: Member, b: Member): boolean {
  if (!outlinesAgree(a.outline, b.outline) || (a.scope && b.scope && !a.scope.meets(b.scope))) return false;
  return hostsCanMeet(a.read.endpoint.host, b.read.endpoint.host);
}

/** Only those whose hosts end alike, and whose settings differ, are ever compared. */
function* clashes(members: Member[]): Generator<[Member, Member]> {
  if (members.every(({ camp }) => camp === members[0]?.camp)) return;
  const campsByEnd = new Map<string, Map<string, Member[]>>();
  const ends = members.map((member) => {
    const end = fixedEnd(member.read.endpoint.host);
    const camps = obtain(campsByEnd, end, () => new Map<string, Member[]>());
    obtain(camps, member.camp, () => []).push(member);
    return endsWithin(end);
  });
  const rivalOf = (member: Member, index: number) => {
    for (const end of ends[index] ?? []) {
      for (const [camp, others] of campsByEnd.get(end) ?? []) {
        const rival = camp !== member.camp && others.find((other) => canMeet(member, other));
        if (rival) return rival;
      }
    }
    return undefined;
  };
  for (const [index, member] of members.entries()) {
    const rival = rivalOf(member, index);
    if (rival) yield rival.order < member.order ? [rival, member] : [member, rival];
  }
}

function check(endpoints: ReadEndpoint[], settings: Settings, byPath: boolean, reported: Set<ReadEndpoint>): void {
  const groups = new Map<string, Member[]>();
  for (const [order, read] of endpoints.entries()) {
    const path = byPath ? read.endpoint.path : null;
    const camp = settings.map(([, value]) => value(read)).join("\n");
    const outline = outlineOf(canonicalHost(read.endpoint.host ?? "*"));
    const member = { read, order, camp, outline, scope: path === null ? null : new Scope(path) };
    for (const port of read.endpoint.ports ?? [])
      obtain(groups, `${port} ${specificityOf(path)}`, () => []).push(member);
  }
  for (const members of groups.values()) {
    for (const [{ read: earlier }, { read: later }] of clashes(members)) {
      if (reported.has(later)) continue;
      reported.add(later);
      const names = settings.filter(([, value]) => value(earlier) !== value(later)).map(([name]) => `"${name}"`);
      const wayOut = `Make them agree, or give them different ${byPath ? "hosts, ports or paths" : "hosts or ports"}.`;
      later.at.error(`This endpoint overlaps ${earlier.at.field}, but differs in ${names.join(" and ")}. ${wayOut}`);
    }
  }
}

function setsHandling({ written: { protocol, tls, allowed_ips, credential_binding } }: ReadEndpoint): boolean {
  return Boolean((protocol && protocol !== "tcp") || tls || allowed_ips || credential_binding);
}

export function checkOverlaps(all: readonly ReadEndpoint[]): void {
  const endpoints = all.filter(({ at, written }) => at.isWhole && (written.host || written.allowed_ips));
  const reported = new Set<ReadEndpoint>();
  check(endpoints, CONNECTION_SETTINGS, false, reported);
  check(endpoints.filter(setsHandling), REQUEST_SETTINGS, true, reported);
}
