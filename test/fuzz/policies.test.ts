// Policies that are nearly valid, and requests that nearly match them.
import fc from "fast-check";
import { expect, test } from "vitest";
import { explain } from "../../src/policy/explain.ts";
import { readPolicyData, readPolicyText } from "../../src/policy/read/read.ts";
import { Rules } from "../../src/policy/rules.ts";
import { allowing, enforced, outcome, rulesOf, send } from "../policy/decisions-support.ts";
import { damaged, fewRuns, joined, mostly, oneOf, valueOrRefusal } from "./support.ts";

const stray = fc.string({ unit: "binary", maxLength: 1 });
const text = (words: string, most: number) => joined(mostly(oneOf(words), stray, 30), most, 1);
const some = (item) => fc.array(item, { minLength: 1, maxLength: 2 });
const partly = (required, optional) => fc.record({ ...required, ...optional }, { requiredKeys: Object.keys(required) });

function expectSound({ policy, findings, document }) {
  expect(findings.some(({ severity }) => severity === "error")).toBe(policy === null);
  for (const { message, field } of findings) expect(message + field).not.toMatch(/\p{Cc}/u);
  // That is how it is stored.
  if (policy) expect(readPolicyData(JSON.parse(JSON.stringify(document))).policy).toEqual(policy);
}

test("any YAML gives a policy or findings", () => {
  const key = oneOf(
    "version network_policies network_middlewares middleware config endpoints include host port process run_as_user a __proto__ constructor << ? *a ~ 1",
  );
  const scalar = oneOf(
    '1 1 a a.test ~ .nan .inf -0 0x1f 1e999 true "\\e[2J" "\\ud800" *a *b !x !!binary | > # --- \' {} []',
  );
  const { node } = fc.letrec((tie) => ({
    node: fc
      .tuple(fc.constantFrom("", "", "", "&a ", "&b "), fc.oneof({ maxDepth: 4 }, scalar, tie("map"), tie("list")))
      .map((parts) => parts.join("")),
    map: some(fc.tuple(key, tie("node"))).map((pairs) => `{ ${pairs.map((pair) => pair.join(": ")).join(", ")} }`),
    list: some(tie("node")).map((items) => `[ ${items.join(", ")} ]`),
  }));
  const places = fc.constantFrom(
    "§",
    "version: 1\n<<: §",
    "version: 1\nprocess: { run_as_user: § }",
    "version: 1\nnetwork_policies: §",
    "version: 1\nnetwork_policies:\n  §:\n    endpoints:\n      - host: a.test\n        port: 1",
    "version: 1\nnetwork_policies:\n  a:\n    name: §\n    endpoints: [{ host: a.test, port: 1 }]",
    "version: 1\nnetwork_middlewares:\n  a: { middleware: m, endpoints: { include: [a.test] }, config: { a: § } }",
  );
  const files = fc.tuple(places, node).map(([place, value]) => place.replace("§", () => value));
  fc.assert(fc.property(damaged(files), (file) => expectSound(readPolicyText(file))));
});

test("a file of nothing but slips gets one finding, and leaves other errors their stacks", () => {
  expect(readPolicyText("]".repeat(2000)).findings).toHaveLength(1);
  expect(new Error().stack).toContain("policies.test.ts");
});

test("an item with no key above it is named in one sentence", () => {
  expect(readPolicyText("[[.nan]]").findings[0].message).toMatch(/^An item of an item of the document /);
});

const glob = mostly(text("a b * ? a*", 2), text("a * ** ? [ ] [!a] [b-a] { } , {a,b} \\ - ^ %2F %", 6), 3);
const path = fc.array(glob, { maxLength: 3 }).map((names) => `/${names.join("/")}`);
const http = partly(
  { method: oneOf("GET POST * WEBSOCKET_TEXT"), path },
  { query: fc.dictionary(oneOf("a __proto__"), glob) },
);
const MATCHERS = {
  rest: http,
  websocket: http,
  graphql: partly({ operation_type: oneOf("query mutation") }, { operation_name: glob, fields: some(glob) }),
  "json-rpc": fc.record({ method: oneOf("a * tools/call") }),
  mcp: fc.record({ method: fc.constant("tools/call"), tool: glob }),
};
const host = mostly(oneOf("a.b.test *.b.test **.b.test"), text("a . * ** é [::1] 10.0.0.1 0x7f xn-- - :", 5));
const range = mostly(oneOf("10.0.0.0/8 fd00::/8"), text("10.0.0.1 :: ffff : . / 0 33 %", 4));
const endpoint = fc.oneof(
  ...Object.entries(MATCHERS).map(([protocol, matcher]) =>
    partly(
      { host, port: fc.constant(443), protocol: fc.constant(protocol), rules: some(fc.record({ allow: matcher })) },
      {
        path: mostly(fc.constant("/**"), path, 3),
        deny_rules: some(matcher),
        allowed_ips: some(range),
        allow_encoded_slash: fc.boolean(),
      },
    ),
  ),
);
const url = fc.tuple(
  oneOf("https:// https:// wss:// tcp://"),
  mostly(fc.constant("a.b.test"), host),
  text("/a /a /b / . .. %2F %2e % %ff %00 ; \\ é", 3).map((target) => `:443/${target}`),
  fc.oneof(
    fc.constant(""),
    text("a=a a=b & ; = % + __proto__=a query={a} _method=GET", 3).map((query) => `?${query}`),
  ),
);
const operation = text('{a} {a} query mutation A { } ...F fragment_F_on_T{b} ...{a} a:b (a:$v) @skip # " , _', 6);
const message = fc.oneof(
  operation.map((query) => ({ query: query.replaceAll("_", " ") })),
  operation.map((query) => ({ type: "subscribe", id: "1", payload: { query: query.replaceAll("_", " ") } })),
  partly(
    { jsonrpc: fc.constant("2.0"), method: mostly(oneOf("a tools/call"), fc.jsonValue()) },
    { id: fc.jsonValue({ maxDepth: 1 }), params: mostly(fc.record({ name: glob }), fc.jsonValue()) },
  ),
);
const inquiry = fc.record({
  url: url.map((parts) => parts.join("")),
  programs: fc.constant(["/bin/curl"]),
  method: fc.option(oneOf("GET POST DELETE WEBSOCKET_TEXT"), { freq: 2 }),
  body: fc.option(damaged(fc.oneof(message, some(message)).map((value) => JSON.stringify(value)))),
});

test("a policy that loads has a verdict on any request, and auditing calls the same ones allowed", async () => {
  const property = fc.asyncProperty(endpoint, fc.array(inquiry, { minLength: 4 }), async (written, inquiries) => {
    const [enforcing, auditing] = ["enforce", "audit"].map((enforcement) => {
      const entry = { endpoints: [{ ...written, enforcement }], binaries: [{ path: "/bin/*" }] };
      return readPolicyData({ version: 1, network_policies: { a: entry } });
    });
    expectSound(enforcing);
    for (const each of enforcing.policy ? inquiries : []) {
      const judged = ({ policy }) => valueOrRefusal(() => explain(new Rules(policy.entries), each));
      const [strict, lenient] = [await judged(enforcing), await judged(auditing)];
      expect([undefined, "allow", "deny"]).toContain(strict?.verdict);
      expect(lenient?.verdict === "allow").toBe(strict?.verdict === "allow");
      expect(strict?.detail ?? "").not.toMatch(/\p{Cc}/u);
    }
  });
  await fc.assert(property, fewRuns(50));
});

// One that tried each way in turn would not finish these.
test("no pattern makes a verdict take time out of proportion to its request", () => {
  const piece = oneOf("*a **/a /** *? *[ab] {a,aa}* a*/");
  const property = fc.property(some(piece), oneOf("a /a aa/ ab"), (pieces, unit) => {
    const pattern = `/a${pieces.join("a").repeat(4)}*a*a*a*a*a*az`;
    const rules = rulesOf(enforced("rest", allowing({ method: "GET", path: pattern })));
    expect(outcome(send(rules, `GET /a${unit.repeat(600)}`))).toBe("policy_denied");
  });
  fc.assert(property, fewRuns(40));
});
