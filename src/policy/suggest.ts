// The smallest policy that allows what a box tried.
import type { NetworkEvent } from "../api/network.ts";
import type { PolicyDocument, PolicyEndpoint, PolicyEntry, PolicyMatcher } from "../api/policy.ts";
import { hostAndPort, quoted } from "../support/text.ts";
import { escapeGlob } from "./glob.ts";
import { WEBSOCKET_TEXT } from "./matchers.ts";
import { obtain } from "./memo.ts";
import { type Need, needOf, type RequestNeed } from "./needs.ts";
import { hasEncodedSlash } from "./paths.ts";
import { MAX_DOCUMENT_BYTES } from "./read/plain-data.ts";

// The rest is left for the sections that a caller adds.
const MAX_SUGGESTION_BYTES = MAX_DOCUMENT_BYTES * 0.75;
// These bound what YAML adds to the strings themselves: keys and indentation.
const PLACE_OVERHEAD_BYTES = 300;
const LINE_OVERHEAD_BYTES = 16;
const MAX_NOTES = 100;
const MAX_KEY_LENGTH = 40;

class Notes {
  readonly #kept = new Set<string>();
  #isCut = false;

  add({ host, port }: { host: string; port: number }, outcome: string): void {
    const note = `${quoted(hostAndPort(host, port))}: ${outcome}`;
    if (this.#kept.size < MAX_NOTES) this.#kept.add(note);
    else this.#isCut ||= !this.#kept.has(note);
  }

  list(): string[] {
    return [...this.#kept, ...(this.#isCut ? [`Only the first ${MAX_NOTES} notes are shown.`] : [])];
  }
}

function placeOf({ host, port }: Need): string {
  return `${host} ${port}`;
}

function httpRule(method: string, path: string): PolicyMatcher {
  return { method, path: escapeGlob(path) };
}

/** Ending an MCP session is no call, so it takes a `rest` rule. */
function isHttp({ protocol, method }: RequestNeed): boolean {
  return protocol === "rest" || (protocol === "mcp" && method === "DELETE");
}

function rulesFor(request: RequestNeed): PolicyMatcher[] {
  const { protocol, method, path, calls } = request;
  if (isHttp(request)) return [httpRule(method, path)];
  if (protocol !== "websocket") return calls;
  return [httpRule("GET", path), ...(calls.length > 0 ? calls : [httpRule(method, path)])];
}

function yamlBytes(value: unknown): number {
  const text = JSON.stringify(value, null, 1);
  return Buffer.byteLength(text) + text.split("\n").length * LINE_OVERHEAD_BYTES;
}

/** Each distinct need, for as long as the policy would still be small enough to load. */
function gather(events: Iterable<NetworkEvent>, notes: Notes): Need[] {
  const needs = new Map<string, Need>();
  const endpoints = new Set<string>();
  let room = MAX_SUGGESTION_BYTES;
  for (const event of events) {
    const need = needOf(event);
    if (typeof need === "string") {
      notes.add(event, `left out. ${need}`);
      continue;
    }
    const key = JSON.stringify(need);
    if (needs.has(key)) continue;
    const { program, request } = need;
    const endpoint = JSON.stringify([program, placeOf(need), !request || isHttp(request) ? "" : request.path]);
    const endpointBytes = endpoints.has(endpoint) ? 0 : Buffer.byteLength(endpoint) + PLACE_OVERHEAD_BYTES;
    const bytes = endpointBytes + (request ? yamlBytes(rulesFor(request)) : 0);
    if (bytes > room) {
      notes.add(event, "left out, or in part, as the policy would be too large. Use wildcards.");
      continue;
    }
    room -= bytes;
    endpoints.add(endpoint);
    needs.set(key, need);
  }
  return [...needs.values()];
}

/** A path has one protocol in the whole file. Where events disagree on it, only `rest` can allow them all. */
function settleProtocols(needs: Need[], notes: Notes): Need[] {
  const protocols = new Map<string, Set<string>>();
  const protocolsAt = (need: Need) => obtain(protocols, `${placeOf(need)} ${need.request?.path}`, () => new Set());
  for (const need of needs) if (need.request) protocolsAt(need).add(need.request.protocol);
  return needs.map((need) => {
    if (!need.request || protocolsAt(need).size === 1) return need;
    const { method, path } = need.request;
    notes.add(need, `${quoted(path)} was read as several protocols, so only its methods are limited.`);
    return {
      ...need,
      request: { method: method === WEBSOCKET_TEXT ? "GET" : method, path, protocol: "rest", calls: [] },
    };
  });
}

function distinctRules(requests: RequestNeed[]): { allow: PolicyMatcher }[] {
  const rules = new Map(requests.flatMap(rulesFor).map((rule) => [JSON.stringify(rule), rule]));
  // An allow for all text may not stand beside GraphQL rules, under which control messages pass anyway.
  const hasOperations = [...rules.values()].some((rule) => rule.operation_type);
  const kept = [...rules.values()].filter((rule) => !hasOperations || rule.method !== WEBSOCKET_TEXT);
  return kept.map((allow) => ({ allow }));
}

/** For one program. `encodedSlashes` has the places whose endpoints all allow "%2F", as they must agree on it. */
function endpointsFor(needs: Need[], encodedSlashes: ReadonlySet<string>, notes: Notes): PolicyEndpoint[] {
  const groups = new Map<
    string,
    { need: Need; scope: Pick<PolicyEndpoint, "protocol" | "path">; all: RequestNeed[] }
  >();
  for (const need of needs) {
    const { request } = need;
    if (!request) continue;
    const scope = isHttp(request) ? { protocol: "rest" as const } : { protocol: request.protocol, path: request.path };
    obtain(groups, `${placeOf(need)} ${scope.path}`, () => ({ need, scope, all: [] })).all.push(request);
  }
  const inspected: PolicyEndpoint[] = [];
  for (const { need, scope, all } of groups.values()) {
    const rules = distinctRules(all);
    const slashes = encodedSlashes.has(placeOf(need)) ? { allow_encoded_slash: true } : {};
    if (rules.length === 0) notes.add(need, "left out. It made no MCP call that a rule could name.");
    else inspected.push({ host: need.host, port: need.port, ...scope, enforcement: "enforce", ...slashes, rules });
  }
  // A place where requests were seen never gets an endpoint that would pass all of them.
  const requested = new Set(Array.from(groups.values(), ({ need }) => placeOf(need)));
  const portsByHost = new Map<string, number[]>();
  for (const need of needs) if (!requested.has(placeOf(need))) obtain(portsByHost, need.host, () => []).push(need.port);
  const plain = Array.from(portsByHost, ([host, ports]): PolicyEndpoint => {
    return ports.length === 1 ? { host, port: ports[0] } : { host, ports: ports.sort((a, b) => a - b) };
  });
  return [...plain, ...inspected];
}

/** After the program's name. It never begins with "_", as the keys of providers do. */
function freeKey(program: string, taken: ReadonlyMap<string, unknown>): string {
  const name = program.slice(program.lastIndexOf("/") + 1).slice(0, MAX_KEY_LENGTH);
  const stem = name.match(/[A-Za-z0-9]+/g)?.join("_") ?? "program";
  let key = stem;
  for (let count = 2; taken.has(key); count++) key = `${stem}_${count}`;
  return key;
}

/** One entry for each program. The notes say what was left out, and why. */
export function suggestPolicy(events: Iterable<NetworkEvent>): { document: PolicyDocument; notes: string[] } {
  const notes = new Notes();
  const needs = settleProtocols(gather(events, notes), notes);
  const encodedSlashes = new Set(needs.filter(({ request }) => hasEncodedSlash(request?.path ?? "")).map(placeOf));
  const byProgram = new Map<string, Need[]>();
  for (const need of needs) obtain(byProgram, need.program, () => []).push(need);
  const entries = new Map<string, PolicyEntry>();
  for (const [path, own] of byProgram) {
    const endpoints = endpointsFor(own, encodedSlashes, notes);
    if (endpoints.length > 0) entries.set(freeKey(path, entries), { endpoints, binaries: [{ path }] });
  }
  return { document: { version: 1, network_policies: Object.fromEntries(entries) }, notes: notes.list() };
}
