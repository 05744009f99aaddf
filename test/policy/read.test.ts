import fc from "fast-check";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { hostsCanMeet } from "../../src/policy/hosts.ts";
import { plainEndpoint } from "../../src/policy/model.ts";
import { MAX_FINDINGS } from "../../src/policy/read/findings.ts";
import { POLICY_FORMAT } from "../../src/policy/read/format.ts";
import { describeFinding, readPolicyData, readPolicyText } from "../../src/policy/read/read.ts";
import { samples, withEndpoints } from "./read-support.ts";

const REST = "port: 443, protocol: rest, access: full";
const EXAMPLE = `version: 1
filesystem_policy: { read_only: [/usr/], read_write: [/tmp] }
process: { run_as_user: 1000, run_as_group: sandbox }
network_policies:
  api:
    binaries: [{ path: /usr/bin/curl }]
    endpoints:
      - host: API.Example.com
        ports: [443, 8443, 443]
        protocol: REST
        enforcement: enforce
        rules:
          - allow: { method: get, path: /Search, query: { q: "", tag: { any: [a, b] } } }
      - { host: "[2001:DB8:0::1]", port: 80, path: "", rules: [], tls: null, graphql_max_body_bytes: 0 }
      - { host: "*.bücher.example", port: 80 }
`;

const endpointsOf = (text) => readPolicyText(text).policy.entries[0].endpoints;
const errorsOf = ({ findings }) =>
  findings.filter(({ severity }) => severity === "error").map(({ message }) => message);

for (const { name, isValid, bytes } of samples("policies")) {
  test(`${name} ${isValid ? "loads, and again from its stored form" : "is refused"}`, () => {
    const reading = readPolicyText(bytes);
    expect([reading.policy !== null, errorsOf(reading).length === 0]).toEqual([isValid, isValid]);
    expect(readPolicyData(JSON.parse(JSON.stringify(reading.document))).policy).toEqual(reading.policy);
  });
}

test("the model has every default, and one spelling of each name", () => {
  const query = [
    ["q", [""]],
    ["tag", ["a", "b"]],
  ];
  const allow = [
    { method: "get", path: "/Search", query, operationType: null, operationName: null, fields: [], tools: [] },
  ];
  const endpoints = [
    { ...plainEndpoint("api.example.com", [443, 8443]), protocol: "rest", enforce: true, allow },
    plainEndpoint("2001:db8::1", [80]),
    plainEndpoint("*.xn--bcher-kva.example", [80]),
  ];
  expect(readPolicyText(EXAMPLE)).toMatchObject({ findings: [], unsupported: [] });
  expect(readPolicyText(EXAMPLE).policy).toEqual({
    files: { readOnly: ["/usr"], readWrite: ["/tmp"], includeWorkdir: false },
    landlock: "best_effort",
    user: "1000",
    group: "sandbox",
    entries: [{ key: "api", programs: ["/usr/bin/curl"], endpoints }],
  });
});

test("an absent filesystem_policy differs from one with nothing in it", () => {
  expect(readPolicyText("version: 1\nfilesystem_policy:").policy.files).toBeNull();
  expect(readPolicyText("version: 1\nfilesystem_policy: {}").policy.files).toMatchObject({ includeWorkdir: false });
});

test("each protocol takes its own body limit, tools and registered queries", () => {
  const registered = "graphql_persisted_queries: { 0123: { operation_type: Query, fields: [a] } }";
  const text = withEndpoints(
    `host: a, port: 1, protocol: graphql, access: full, graphql_max_body_bytes: 1, persisted_queries: allow_registered, ${registered}`,
    `host: b, port: 1, protocol: graphql, access: full, ${registered}`,
    "host: c, port: 1, protocol: json-rpc, json_rpc: { max_body_bytes: 2 }, rules: [{ allow: { method: a } }]",
    "host: d, port: 1, protocol: mcp, json_rpc: { max_body_bytes: 2 }, mcp: {}, rules: [{ allow: { method: tools/call, params: { name: t } } }]",
  );
  expect(endpointsOf(text)).toMatchObject([
    { maxBodyBytes: 1, persistedQueries: new Map([["0123", { type: "query", name: null, fields: ["a"] }]]) },
    { persistedQueries: new Map() },
    { maxBodyBytes: 2 },
    { maxBodyBytes: 65_536, allow: [{ tools: ["t"] }] },
  ]);
});

test.each([
  ["a byte order mark", Buffer.from(`\ufeff${EXAMPLE}`)],
  ["Windows line ends", EXAMPLE.replaceAll("\n", " \r\n")],
  ["no-break spaces", EXAMPLE.replace(/^ +|: /gm, (spaces) => spaces.replaceAll(" ", "\u00a0"))],
  ["spaces inside quotes", EXAMPLE.replace("API.Example.com", '" API.Example.com "')],
  ["UTF-16", Buffer.from(`\ufeff${EXAMPLE}`, "utf16le")],
  ["big-endian UTF-16", new Uint8Array(Buffer.from(`\ufeff${EXAMPLE}`, "utf16le").swap16())],
  ["JSON, indented with tabs", JSON.stringify(readPolicyText(EXAMPLE).document, null, "\t")],
])("a file with %s reads the same", (_, content) => {
  expect(readPolicyText(content).policy).toEqual(readPolicyText(EXAMPLE).policy);
});

test("an anchor may be merged many times, and a written key outranks a merged one", () => {
  const uses = Array.from({ length: 300 }, (_, index) => `host: h${index}, <<: [*first]`);
  const text = withEndpoints("host: a, port: 7", ...uses).replace("- {", "- &first {");
  expect(endpointsOf(text).at(-1)).toEqual(plainEndpoint("h299", [7]));
});

test("what is too large, too deep or not text is refused", () => {
  const levels = Array.from({ length: 40 }, (_, i) => `a${i + 1}: &a${i + 1} [*a${i}, *a${i}, *a${i}]`);
  const keys = Array.from({ length: 1000 }, (_, i) => `k${i}`);
  for (const [reading, words] of [
    [readPolicyText(`version: 1\n#${"x".repeat(256 * 1024)}`), "over 256 KiB"],
    [readPolicyData({ version: 1, process: { run_as_user: "x".repeat(256 * 1024) } }), "over 256 KiB"],
    [readPolicyData(new Array(2 ** 31)), "over 256 KiB"],
    [readPolicyText(["a0: &a0 x", ...levels].join("\n")), "each use of an alias"],
    [readPolicyText(`a: &a { ${keys} }\nb: { <<: [${"*a,".repeat(200)}] }`), "Merges copy"],
    [readPolicyText(`${"[".repeat(100)}${"]".repeat(100)}`), "levels deep"],
    [readPolicyText(Buffer.from("# é", "latin1")), "Save it as UTF-8"],
    [readPolicyText(Buffer.from("version: 1", "utf16le")), "Save it as UTF-8"],
  ]) {
    expect(errorsOf(reading)).toEqual([expect.stringContaining(words)]);
  }
});

test("data is copied, undefined is absent, and anything but JSON is refused", () => {
  const data = { version: 1, process: { run_as_user: "7", run_as_group: undefined } };
  const { document } = readPolicyData(data);
  data.process.run_as_user = "8";
  expect(document).toStrictEqual({ version: 1, process: { run_as_user: "7" } });
  for (const process of [new Map(), new Date(), () => {}, 1n, Number.NaN]) {
    expect(readPolicyData({ version: 1, process }).findings).toMatchObject([{ field: "process", line: null }]);
  }
  Object.assign(data.process, { again: data });
  expect(errorsOf(readPolicyData(data))).toEqual([expect.stringContaining("contains itself")]);
});

test("__proto__ is a name like any other", () => {
  const { policy, document } = readPolicyText(withEndpoints("host: a, port: 1").replace("api:", "__proto__:"));
  expect(policy.entries[0].key).toBe("__proto__");
  expect(readPolicyData(JSON.parse(JSON.stringify(document))).policy).toEqual(policy);
  expect({}.endpoints).toBeUndefined();
});

test("all errors come at once, in order, and up to a stated number", () => {
  const text = `zebra: 1\n${withEndpoints("host: '*', port: 1", "host: a, prot: 1").replace("version: 1", "#")}`;
  expect(readPolicyText(text).findings.map(({ line }) => line)).toEqual([1, 1, 7, 8]);
  const errors = errorsOf(readPolicyText(withEndpoints(...Array(80).fill("host: a"))));
  expect(errors.slice(MAX_FINDINGS)).toEqual([expect.stringContaining("Only 50 of 80 errors")]);
});

test("a finding is described by its position, or else its field, and cannot drive a terminal", () => {
  const [inText] = readPolicyText(withEndpoints("host: a, port: 1, acess: full")).findings;
  expect(inText.field).toBe("network_policies.api.endpoints[0].acess");
  expect(describeFinding("p.yaml", inText)).toBe('p.yaml:6:29: There is no key "acess" here. Did you mean "access"?');
  const [inData] = readPolicyData({ version: 1, network_policies: { "\x1b[2J": 1 } }).findings;
  expect(describeFinding("policy", inData)).toMatch(
    /^policy: network_policies\["\\u001b\[2J"\]: "\\u001b\[2J" must be/,
  );
});

test("middlewares and signing load, and are named as unsupported", () => {
  const signed = withEndpoints(
    `host: a, ${REST}, credential_signing: sigv4, signing_service: s3`,
    "host: b, port: 1, signing_region: c",
  );
  const reading = readPolicyText(`${signed}network_middlewares: { m: { middleware: a, endpoints: { include: [b] } } }`);
  expect(reading.policy).not.toBeNull();
  expect(reading.unsupported).toMatchObject([
    { field: "network_policies.api.endpoints[0].credential_signing", line: 6 },
    { field: "network_policies.api.endpoints[1].signing_region", line: 7 },
    { field: "network_middlewares.m", line: 8 },
  ]);
});

test.each([
  [`host: a, ${REST}, enforcement: enforce`, `host: A, ${REST}, enforcement: audit`, "enforcement"],
  [`host: a, ${REST}`, "host: a, port: 443, tls: terminate", "protocol"],
  [`host: a, ${REST}, path: /a/*`, `host: a, ${REST}, path: /*/b, allow_encoded_slash: true`, "allow_encoded_slash"],
  ["host: x.y.a.test, port: 1", "host: '**.a.test', ports: [2, 1], tls: skip", "tls"],
  ["host: a, port: 1", "allowed_ips: [10.0.0.1], port: 1", "allowed_ips"],
  ["host: host.holdfast.internal, port: 1", "host: host.openshell.internal, port: 1, protocol: tcp", "protocol"],
  [`host: a, ${REST}`, "host: a, port: 443", null],
  [`host: a, ${REST}`, `host: a, ${REST}, path: /v1, enforcement: enforce`, null],
  [`host: a, ${REST}, path: /v1/**`, `host: a, ${REST}, path: /v2/**, enforcement: enforce`, null],
  ["host: a, port: 1", "host: a, port: 2, tls: skip", null],
  ["host: a, port: 1, allowed_ips: [10.0.0.1, 10.0.0.2]", "host: a, port: 1, allowed_ips: [10.0.0.2, 10.0.0.1]", null],
])("{ %s } and { %s } clash over %s", (first, second, setting) => {
  const errors = readPolicyText(withEndpoints(first, second)).findings.filter(({ severity }) => severity === "error");
  const message = expect.stringContaining(`overlaps network_policies.api.endpoints[0], but differs in "${setting}".`);
  expect(errors).toMatchObject(setting ? [{ line: 7, message }] : []);
});

test("endpoints of different entries clash exactly when a comparison of every pair says so", () => {
  const first = fc.constantFrom("a", "b", "ab", "*", "**", "a*", "*b");
  const later = fc.array(fc.constantFrom("a", "b", "*"), { minLength: 2, maxLength: 3 });
  const host = fc.tuple(first, later).map((labels) => labels.flat().join("."));
  const endpoint = fc.record({ host, port: fc.constantFrom(1, 2), tls: fc.constantFrom("skip", "auto") });
  const property = fc.property(fc.array(endpoint, { maxLength: 6 }), (all) => {
    const clash = all.some((a) =>
      all.some((b) => a.port === b.port && a.tls !== b.tls && hostsCanMeet(a.host, b.host)),
    );
    const network_policies = Object.fromEntries(all.map((one, index) => [`e${index}`, { endpoints: [one] }]));
    expect(readPolicyData({ version: 1, network_policies }).policy === null).toBe(clash);
  });
  fc.assert(property, { numRuns: 2000 });
});

/** Mostly the format's own keys and words, so that the checks behind the types are reached. */
function nearly({ fields, inner }) {
  const words = [
    "rest",
    "mcp",
    "tcp",
    "graphql",
    "websocket",
    "full",
    "skip",
    "tools/call",
    "*",
    "/**",
    "a.test",
    "/{[",
  ];
  const stray = fc.oneof(
    fc.constantFrom(...words, 1, 443, true, null, []),
    fc.string({ unit: "binary", maxLength: 4 }),
  );
  const small = { maxLength: 2, maxKeys: 2 };
  if (!fields && !inner) return stray;
  const sound = fields
    ? fc.record(Object.fromEntries(Object.entries(fields).map(([key, shape]) => [key, nearly(shape)])), {
        requiredKeys: [],
      })
    : inner.step === "[]"
      ? fc.array(nearly(inner.shape), small)
      : fc.dictionary(fc.string(small), nearly(inner.shape), small);
  return fc.oneof({ arbitrary: sound, weight: 8 }, stray);
}

test("no data makes the reader throw, and text and data read alike", () => {
  const anything = fc.anything({ withBigInt: true, withMap: true, withSparseArray: true, withNullPrototype: true });
  fc.assert(fc.property(anything, (data) => void readPolicyData(data)));
  fc.assert(
    fc.property(nearly(POLICY_FORMAT.root), (data) => {
      expect(readPolicyText(JSON.stringify(data)).policy).toEqual(readPolicyData(data).policy);
    }),
  );
});

test("no damage to a file makes the reader throw, or lose a position", () => {
  const source = stringify(readPolicyText(EXAMPLE).document);
  const insert = fc.constantFrom(...`{}[]*&!|>?:,-#'"\t\n `, "<<: ", "&a ", "*a", "? ", "---\n");
  const edit = fc.tuple(fc.nat(source.length), fc.nat(8), insert);
  const property = fc.property(fc.array(edit, { maxLength: 4 }), (edits) => {
    const text = edits.reduce((text, [at, cut, added]) => text.slice(0, at) + added + text.slice(at + cut), source);
    const { findings, policy, document } = readPolicyText(text);
    expect(findings.filter(({ line }) => !(line >= 1))).toEqual([]);
    expect(readPolicyData(document).policy).toEqual(policy);
  });
  fc.assert(property, { numRuns: 1500 });
  fc.assert(fc.property(fc.uint8Array(), (bytes) => readPolicyText(bytes).policy === null));
});
