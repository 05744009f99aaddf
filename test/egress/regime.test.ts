// What a ceiling, a fence and a gateway's route make of a connection. Nothing here is dialled.
import { expect, test } from "vitest";
import { placeThatWouldAllow, wayOut } from "../../src/cli/denials.ts";
import { emptyCharter } from "../../src/egress/charter.ts";
import { Regime } from "../../src/egress/regime.ts";
import { Destination } from "../../src/keeper/protocol.ts";
import { GATEWAY_HOST, HOST_ALIAS, plainEndpoint } from "../../src/policy/model.ts";
import { BOX_AUTHORITY, HOST, PROGRAM, SECRET } from "./rig.ts";

const [PUBLIC, PRIVATE] = ["192.31.196.1", "10.1.0.5"];
const CLOSED = { open: [], own: [] };
const REST = { protocol: "rest", enforce: true };
const INFERENCE = { inference: { url: `https://${HOST}/v1` } };
const listing = (host, more = {}, programs = ["/**"]) => [
  { key: "k", endpoints: [{ ...plainEndpoint(host, null), ...more }], programs },
];

function judge(given, { host = HOST, port = 443, destination = Destination.name, links = [], addresses } = {}) {
  const usual = { entries: listing(HOST), authority: BOX_AUTHORITY, hostAddresses: ["127.0.0.1", "::1"] };
  const regime = new Regime({ ...emptyCharter(1), ...usual, ...given }, new Map(links));
  const programs = [PROGRAM, "/bin/sh"].map((path) => ({ path, changed: false }));
  const course = regime.judge({ host, port, destination, programs });
  return (!course.verdict && addresses && regime.judgeAddresses(course, addresses)) || course;
}

const TO_HOST_PORT = [{ hostPorts: [443] }, { destination: Destination.hostPort }];
const TO_ALIAS = [{ entries: listing(HOST_ALIAS) }, { host: "host.openshell.internal" }];
const TO_INFERENCE = [INFERENCE, { host: "inference.local" }];

test.each([
  ["a host", {}, {}, HOST],
  ["a host port", ...TO_HOST_PORT, HOST_ALIAS],
  ["the host's alias", ...TO_ALIAS, HOST_ALIAS],
  ["an inference route", ...TO_INFERENCE, HOST],
])("%s passes a ceiling only if that lists it", (_, charter, ask, listed) => {
  for (const ceiling of [undefined, null, listing(listed)])
    expect(judge({ ...charter, ceiling }, ask).manner).toBeTruthy();
  for (const ceiling of [
    [],
    listing("inference.local"),
    listing(listed, { ports: [80] }),
    listing(listed, {}, ["/x"]),
  ]) {
    expect(judge({ ...charter, ceiling }, ask)).toMatchObject({ verdict: "deny", rule: "ceiling" });
  }
});

test("a ceiling grants no host and no private address, and its own address checks hold", () => {
  const [exact, wide, to] = [listing(HOST), listing("*.example.test"), { addresses: [PRIVATE] }];
  expect(judge({ entries: exact, ceiling: exact }, to).manner).toBe("splice");
  expect(judge({ entries: [], ceiling: exact })).toMatchObject({ verdict: "deny", rule: null });
  expect(judge({ entries: wide, ceiling: exact }, to)).toMatchObject({ reason: "ssrf_denied", rule: "k" });
  for (const ceiling of [wide, listing(HOST, { allowedIps: ["10.2.0.0/16"] })]) {
    expect(judge({ ceiling }, to)).toMatchObject({ reason: "ssrf_denied", rule: "ceiling:k" });
    expect(judge({ ...INFERENCE, ceiling }, { ...to, host: "inference.local" }).rule).toBe("ceiling:k");
  }
});

test("a ceiling's programs are pinned, and the box's links do not widen it", () => {
  const both = { entries: listing(HOST, {}, [PROGRAM]), ceiling: listing(HOST, {}, ["/bin/sh"]) };
  expect(judge(both).passage.listed).toEqual([0, 1]);
  const [entries, links] = [listing(HOST, {}, ["/bin/gh"]), [["/bin/gh", PROGRAM]]];
  expect(judge({ entries }, { links }).manner).toBe("splice");
  expect(judge({ entries, ceiling: entries }, { links }).reason).toBe("program_not_listed");
});

test.each([{ skipTls: true }, { protocol: "tcp" }])("an endpoint with %o does not escape, or gain a secret", (raw) => {
  const charter = { entries: listing(HOST, raw), secrets: [SECRET] };
  expect(judge(charter)).toMatchObject({ manner: "splice", byName: "always", guard: { hostHeader: false } });
  expect(judge({ ...charter, ceiling: listing(null) })).toMatchObject({ byName: "never", guard: { hostHeader: true } });
  const ceiling = listing(HOST, REST);
  const course = judge({ ...charter, ceiling });
  expect([course.manner, course.secrets.covers(HOST, 443)]).toEqual(["inspect", false]);
  expect(judge({ secrets: [SECRET], ceiling }).secrets.covers(HOST, 443)).toBe(true);
  expect(judge({ ...charter, ceiling, authority: null })).toMatchObject({ verdict: "deny", rule: "ceiling:k" });
});

test("nobody is told to allow what the ceiling refuses", () => {
  const event = (charter) => ({ host: HOST, port: 443, ...judge({ entries: [], ...charter }) });
  expect(wayOut(event({}), "--allow")).toContain("--allow");
  expect(wayOut(event({ ceiling: [] }), "--allow")).toMatch(/^The org's ceiling refused it.*admin of the org/);
  expect(placeThatWouldAllow(event({ ceiling: [] }))).toBeUndefined();
});

test.each([
  ["a name", {}, { addresses: [PUBLIC, PRIVATE] }],
  ["allowed_ips", { entries: listing(null, { allowedIps: ["10.0.0.0/8"] }) }, { addresses: [PRIVATE] }],
  [
    "an address",
    { entries: listing(PRIVATE) },
    { host: PRIVATE, destination: Destination.address, addresses: [PRIVATE] },
  ],
  ["a host port", ...TO_HOST_PORT],
  ["the host's alias", ...TO_ALIAS],
  ["an inference route", INFERENCE, { host: "inference.local", addresses: ["127.0.0.1"] }],
  ["an inference route to the host", { inference: { url: `https://${HOST_ALIAS}` } }, { host: "inference.local" }],
])("the fence holds for %s", (_, charter, ask) => {
  const open = { open: ["10.0.0.0/8", "127.0.0.1:443"], own: [] };
  for (const fence of [undefined, open]) expect(judge({ ...charter, fence }, ask).manner).toBeTruthy();
  const refusal = { reason: "ssrf_denied", detail: expect.stringContaining("open_ranges") };
  expect(judge({ ...charter, fence: CLOSED }, ask)).toMatchObject(refusal);
});

test("behind a fence the alias keeps only opened addresses, and a proxy gets a name only if it has none", () => {
  const charter = { ...emptyCharter(1), hostAddresses: ["127.0.0.1", "::1", PUBLIC] };
  expect(new Regime({ ...charter, fence: { open: ["::1"], own: [] } }, new Map()).hostAddresses(80)).toEqual(["::1"]);
  expect(judge({ fence: CLOSED }, { addresses: [] }).byName).toBe("if unresolved");
  const local = { inference: { url: "http://a.localhost" } };
  const ask = { host: "inference.local", addresses: [] };
  expect([judge(local, ask).manner, judge({ ...local, fence: CLOSED }, ask).reason]).toEqual([
    "inference",
    "ssrf_denied",
  ]);
});

test("the gateway's name leads to the gateway or nowhere", () => {
  const [gateway, entries, to] = [() => {}, listing(null), { host: GATEWAY_HOST, port: 80 }];
  expect(judge({ gateway, entries: [], ceiling: [], fence: CLOSED }, to).shortcut).toBe(gateway);
  expect(judge({ entries }, to).verdict).toBe("deny");
  expect(judge({ entries, gateway }, { ...to, port: 443 }).verdict).toBe("deny");
  const inference = { url: `http://${GATEWAY_HOST}./v1` };
  expect(judge({ gateway, inference }, { host: "inference.local" }).verdict).toBe("deny");
});
