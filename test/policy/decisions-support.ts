import { expect } from "vitest";
import { readPolicyData } from "../../src/policy/read/read.ts";
import { judgeMessage, judgeRequest, routeRequest } from "../../src/policy/requests.ts";
import { judgeAddresses, Rules } from "../../src/policy/rules.ts";

export const HOST = "api.example.com";
export const CURL = "/usr/bin/curl";
export const UPGRADE = { connection: "keep-alive, Upgrade", upgrade: "WebSocket" };

export function load(document, links?) {
  const { policy, findings } = readPolicyData(document);
  expect(findings.filter(({ severity }) => severity === "error")).toEqual([]);
  return new Rules(policy.entries, links);
}

export function entry(endpoint, program = CURL) {
  return { endpoints: [{ host: HOST, port: 443, ...endpoint }], binaries: [{ path: program }] };
}

/** One entry for each endpoint, with the keys "a", "b" and so on. */
export function rulesOf(...endpoints) {
  const entries = endpoints.map((endpoint, index) => ["abcdef"[index], entry(endpoint)]);
  return load({ version: 1, network_policies: Object.fromEntries(entries) });
}

export function enforced(protocol, settings) {
  return { protocol, enforcement: "enforce", ...settings };
}

export function allowing(...matchers) {
  return { rules: matchers.map((allow) => ({ allow })) };
}

/** A program is a path, or a whole Program. */
export function connect(rules, { host = HOST, port = 443, programs = [CURL] } = {}) {
  const whole = programs.map((path) => (typeof path === "string" ? { path, changed: false } : path));
  return rules.judge({ host, port, programs: whole });
}

/** "allow", "audit", or the reason for a denial. */
export function outcome(verdict) {
  return verdict.verdict === "deny" ? verdict.reason : verdict.verdict;
}

export function resolving(rules, addresses, attempt?) {
  return judgeAddresses(connect(rules, attempt), addresses)?.reason ?? "allow";
}

export function route(rules, line, headers = {}, attempt?) {
  const [method, target] = line.split(" ");
  return routeRequest(connect(rules, attempt), { method, target, headers });
}

/** `body` is bytes, text, or a value to send as JSON. */
export function send(rules, line, body?, headers = {}, attempt?) {
  const routed = route(rules, line, { "content-type": "application/json", ...headers }, attempt);
  if (routed.verdict !== "routed") return routed;
  const isRaw = typeof body === "string" || body instanceof Uint8Array;
  return judgeRequest(routed, body === undefined ? null : Buffer.from(isRaw ? body : JSON.stringify(body)));
}

export function say(rules, message, attempt?, path = "/ws") {
  const text = typeof message === "string" ? message : JSON.stringify(message);
  return judgeMessage(route(rules, `GET ${path}`, UPGRADE, attempt), message.binary ? message : { text });
}

export function rpc(method, params?) {
  return { jsonrpc: "2.0", id: 1, method, params };
}

export function toolCall(name) {
  return rpc("tools/call", { name, arguments: {} });
}
