// Each case has one thing wrong, at the "§", and must get exactly one finding there.
import { expect, test } from "vitest";
import { readPolicyText } from "../../src/policy/read/read.ts";
import { marked, withEndpoints } from "./read-support.ts";

const AT = "host: a.test, port: 443";
const top = (text) => `version: 1\n${text}`;
const plain = (text) => withEndpoints(`${AT}, ${text}`);
const host = (text) => withEndpoints(`host: §"${text}", port: 443`);
const under = (protocol, text) => withEndpoints(`${AT}, enforcement: enforce, protocol: ${protocol}, ${text}`);
const rule = (protocol, text) => under(protocol, `rules: [{ allow: { ${text} } }]`);
const path = (glob) => rule("rest", `method: GET, path: §"${glob}"`);
const files = (text) => top(`filesystem_policy: { ${text} }`);
const program = (text) => withEndpoints(AT).replace("path: /usr/bin/curl", text);
const middleware = (text) => top(`network_middlewares:\n  ${text}`);
const GUARD = "middleware: guard, endpoints: { include: [a.test] }";

const ERRORS = [
  ["§", "The file is empty"],
  ["§- a", "The document must be a map"],
  ["§process: {}", 'lacks "version"'],
  ["version: §2", "only version 1"],
  ["version: §0", "only version 1"],
  ["§verison: 1", 'Did you mean "version"?'],
  [top("§version: 1"), "is here twice"],
  [top("§---\nversion: 1"), "second document"],
  [top("process:\n§\trun_as_user: sandbox"), "indented with a tab"],
  ["§```yaml\nversion: 1\n```", "code fence"],
  [top("process: [a§"), "not valid YAML"],
  [top("process: §!!binary aGk="), "YAML tag"],
  [top("process: &a { run_as_user: §*a }"), "no such anchor is complete"],
  [top("process: { §<<: 1 }"), "merges maps only"],
  [top("process: { §[a]: 1 }"), "where a key should"],
  [top("§inference: { allowed_routes: [x] }"), "older form"],
  [top("§networkPolicies: {}"), 'Did you mean "network_policies"?'],
  [top("§read_only: [/usr]"), "It belongs in filesystem_policy."],
  [top("§zebra: 1"), 'Remove it, or use "version"'],
  [top("§__proto__: {}"), 'no key "__proto__"'],
  [top("§network_policies: [a]"), "must be a map, but is a list"],
  [top("network_policies: { a: { §host: a.test } }"), "It belongs in network_policies.NAME.endpoints[]."],
  [withEndpoints(AT).replace("api:", "§_provider_x:"), "kept for providers"],
  [top("landlock: { compatibility: §hard-requirement }"), 'Did you mean "hard_requirement"?'],
  ...["root", "0", "nobody", "4294967295", "1.5"].map((id) => [
    top(`process: { run_as_group: §${id} }`),
    'Use "sandbox"',
  ]),
  [files("include_workdir: §yes"), "true or false"],
  [files("read_only: §/usr"), "must be a list"],
  [files("read_only: [§usr]"), "not absolute"],
  [files("read_only: [§/a/../b]"), 'has ".."'],
  [files("read_only: [§null]"), "is empty"],
  [files(`read_only: [§/${"é".repeat(2048)}]`), "over 4096 bytes"],
  [files("read_write: [§//.]"), 'cannot be in "read_write"'],
  [top(`§filesystem_policy: { read_only: [${"/a,".repeat(257)}] }`), "257 paths"],
  [program("harness: false").replace("[{", "[§{"), 'lacks "path"'],
  [plain("§acess: full"), 'There is no key "acess" here. Did you mean "access"?'],
  [plain("§binaries: []"), "It belongs in network_policies.NAME."],
  [withEndpoints("port: 443").replace("- {", "- §{"), 'lacks "host"'],
  [withEndpoints("host: a.test, port: 0").replace("- {", "- §{"), "lacks a port"],
  [withEndpoints("host: §*.a.test, port: 443"), "in quotes"],
  [withEndpoints("host: a.test, port: §'443'"), "no quotes"],
  [withEndpoints("host: a.test, port: §.inf"), "not JSON data"],
  [withEndpoints("host: a.test, ports: [1, §65536]"), "from 1 to 65535"],
  ...["*", "**", "*.com", "a**.a.test", "a.**.a.test", "a.us-*.a.test"].map((text) => [host(text), text]),
  [plain("protocol: §https"), 'Use "rest"'],
  [plain("protocol: §jsonrpc"), 'Did you mean "json-rpc"?'],
  [plain("protocol: rest, access: full, enforcement: §Enforce"), 'Did you mean "enforce"?'],
  [under("rest", "access: §readonly"), 'Did you mean "read-only"?'],
  [under("rest", "§access: full, rules: [{ allow: { method: GET, path: / } }]"), "cannot stand together"],
  [under("§rest", "deny_rules: [{ method: GET, path: / }]"), "needs something that allows"],
  [under("rest", "access: full, path: §v1"), 'must begin with "/"'],
  [under("rest", "§rules: [{ allow: {} }]"), "Every rule is empty"],
  [under("rest", "rules: [{ §method: GET }]"), "It belongs in network_policies.NAME.endpoints[].rules[].allow."],
  [under("rest", "rules: [{ §deny: {} }]"), '"deny_rules"'],
  [under("rest", "access: full, deny_rules: [{ §deny: {} }]"), "directly in the list"],
  [under("rest", "access: full, credential_signing: §sigv4"), '"signing_service"'],
  [
    under(
      "rest",
      "access: full, credential_signing: §sigv4, signing_service: s3, request_body_credential_rewrite: true",
    ),
    "signed body",
  ],
  [under("rest", "access: full, §credential_binding: {}"), 'lacks "provider"'],
  [rule("rest", "method: GET, path: /, query: { a: { §any: [] } }"), 'lacks "any"'],
  [rule("rest", "method: GET, path: /, query: { a: §1 }"), "Put it in quotes"],
  [withEndpoints("host: §10.0.0.1, port: 1, protocol: tcp"), "needs a host name"],
  [plain("protocol: tcp, §enforcement: audit"), '"protocol: tcp" has none'],
  [plain("protocol: sql, enforcement: §enforce, access: full"), "cannot be enforced"],
  [plain("§deny_rules: [{ method: GET, path: / }]"), "needs a protocol"],
  [under("graphql", "rules: [{ §allow: { fields: [a] } }]"), 'lacks "operation_type"'],
  [rule("graphql", "operation_type: §'*'"), 'Use "query", "mutation" or "subscription".'],
  [under("graphql", "access: full, persisted_queries: §allow"), 'Did you mean "allow_registered"?'],
  [
    under("graphql", "access: full, persisted_queries: allow_registered, graphql_persisted_queries: { §a: {} }"),
    "operation_type",
  ],
  [under("websocket", "rules: [{ §allow: { operation_type: query, path: / } }]"), "two rules"],
  [
    under("websocket", "rules: [{ allow: { operation_type: '*' } }, { §allow: { method: WEBSOCKET_TEXT, path: / } }]"),
    "every message",
  ],
  [under("json-rpc", "§access: full"), "no presets"],
  [under("json-rpc", "rules: [{ allow: { method: a } }], deny_rules: [§{}]"), 'needs "method"'],
  [rule("json-rpc", "method: §eth_*"), "cannot be a pattern"],
  [rule("json-rpc", "method: a, §tool: b"), "plays no part"],
  [under("json-rpc", "rules: [{ allow: { method: a } }], mcp: { §strict_tool_names: true }"), 'needs "protocol: mcp"'],
  [under("§mcp", "mcp: {}"), "allow_all_known_mcp_methods"],
  [rule("mcp", "method: §'*'"), 'begins "tools/"'],
  [rule("mcp", "method: ping, §path: /mcp"), "Move it to the endpoint"],
  [rule("mcp", "method: tools/list, tool: §a"), 'Only "tools/call"'],
  [rule("mcp", "method: tools/call, params: { §arguments: a }"), 'Only a tool\'s "name"'],
  [rule("mcp", "method: tools/call, §tool: a, params: { name: b }"), "Keep one"],
  [under("mcp", "rules: [{ §allow: { tool: a } }]"), 'needs "method"'],
  [
    under("mcp", "mcp: { strict_tool_names: false }, rules: [{ allow: { method: tools/call, tool: §a* } }]"),
    "strict_tool_names",
  ],
  [
    under("mcp", "rules: [{ allow: { method: tools/call, tool: a } }], deny_rules: [§{ method: tools/* }]"),
    "covers every tool",
  ],
  [middleware("§a: { middleware: guard }"), 'lacks "endpoints"'],
  [middleware(`a: { ${GUARD} }\n  §b: { ${GUARD} }`), "has order 0 too"],
  [middleware("a: { middleware: guard, endpoints: { include: [§'*.com'] } }"), "too many hosts"],
  [middleware(`a: { middleware: guard, §endpoints: { include: [${"a,".repeat(33)}] } }`), "at most 32"],
  [top(`§network_middlewares: { ${[..."abcdefghijk"].map((key) => `${key}: { ${GUARD} }`)} }`), "at most 10"],
  [`${plain("tls: skip")}network_middlewares: { §a: { ${GUARD} } }`, "hides every request"],
];

const WARNINGS = [
  [top("network_policies: { §a: }"), "allows nothing"],
  [top(`network_policies: { §a: { endpoints: [{ ${AT} }] } }`), "No program is listed"],
  [top("landlock: { compatibility: §hard_requirement }"), "only with a"],
  [files("read_only: [§/var/*.log]"), "not as a pattern"],
  [files("read_only: [§/tmp/a], read_write: [/tmp]"), "can still be written"],
  [program("path: §curl"), "not an absolute path"],
  [program("path: §/usr/bin/"), "no executable has"],
  [program("path: §'/usr/[a*'"), "matches nothing"],
  [program("path: /a, §harness: true"), "no longer"],
  [host("a.test."), "Remove the dot"],
  [host(".a.test"), '"**.a.test"'],
  [host("https://a.test"), "Leave out the scheme"],
  [host("a.test:443"), 'Put the port in "port"'],
  [host("10.0.0.0/8"), '"allowed_ips"'],
  [host("10.0.0.*"), "no wildcard"],
  [host("a b"), "Give one name"],
  [host("inference.local"), "before the policy"],
  [host("169.254.1.1"), "always refused"],
  ...["localhost", "127.0.0.1", "[::1]"].map((text) => [host(text), "host.holdfast.internal"]),
  [plain("ports: [80]").replace("port:", "§port:"), "is dropped"],
  [withEndpoints("host: a.test, port: §6443"), "always refused"],
  [plain("allowed_ips: [§10.0.0.0/33]"), "not an address or a range"],
  [plain("allowed_ips: [§0.0.0.0/0]"), "takes in loopback"],
  [plain("allowed_ips: [§10.0.0.0/8]"), "very wide"],
  [plain("tls: §passthrough"), 'write "skip"'],
  [plain("tls: §Skip"), 'Did you mean "skip"?'],
  [plain("protocol: §rest, access: read-only"), "only audits"],
  [plain("protocol: rest, access: full, enforcement: §audit"), "only audits"],
  [plain("§access: read-only, enforcement: enforce"), "has no protocol"],
  [plain("§path: /v1"), "no effect"],
  [plain("§allow_encoded_slash: true"), "no effect"],
  [plain("tls: skip, §request_body_credential_rewrite: true"), "no effect"],
  [plain("protocol: sql, §rules: [{ allow: { command: SELECT } }]"), "SQL is not inspected"],
  [under("rest", "tls: skip, §access: full"), "leaves requests unread"],
  [under("rest", "access: full, §graphql_max_body_bytes: 1"), "no effect"],
  [under("rest", "access: full, §json_rpc: { max_body_bytes: 1 }"), "no effect"],
  [under("mcp", "mcp: { allow_all_known_mcp_methods: true }, §json_rpc: { max_body_bytes: 1 }"), 'beside "mcp"'],
  [under("graphql", "access: full, §graphql_persisted_queries: { a: { operation_type: query } }"), "allow_registered"],
  [under("rest", "access: full, deny_rules: [§{ method: DELETE }]"), 'add path: "**"'],
  [under("rest", "path: /v1/**, rules: [{ allow: { method: GET, path: §/users } }]"), "covers only"],
  [rule("rest", "method: §PSOT, path: /"), 'Did you mean "POST"?'],
  [rule("rest", "method: §GET|POST, path: /"), "one method"],
  [rule("rest", "method: GET, path: /, §fields: [a]"), "plays no part"],
  [rule("rest", "method: GET, path: /, query: { a: §'{b' }"), "matches nothing"],
  [rule("websocket", "method: §POST, path: /"), "not a method of"],
  [rule("mcp", "method: §tool/call"), 'Did you mean "tools/call"?'],
  ...["users", "*", "*.json"].map((glob) => [path(glob), 'begins with "/"']),
  ...["/a//b", "/a/../b", "/a;b"].map((glob) => [path(glob), "are resolved"]),
  ...["/a b", "/é"].map((glob) => [path(glob), "encoded form"]),
  [path("/s?q=1"), 'Use "query"'],
  [path("/a%3f"), "upper case"],
  [path("/%41"), 'Write "A"'],
  [path("/a%2Fb"), "allow_encoded_slash"],
  [path("/a[0"), "matches nothing"],
];

for (const [severity, cases] of Object.entries({ error: ERRORS, warning: WARNINGS })) {
  test.each(cases.map(([source, words]) => [words, source]))(`one ${severity} says %s`, (words, source) => {
    const { text, line, column } = marked(source);
    const { findings, policy, document } = readPolicyText(text);
    expect(findings).toMatchObject([{ severity, line, column, message: expect.stringContaining(words) }]);
    expect([policy === null, document === null]).toEqual([severity === "error", severity === "error"]);
  });
}

test.each([
  plain("tls: terminate"),
  plain("tls: skip"),
  plain("protocol: TCP, allow_encoded_slash: false, rules: []"),
  plain("path: /v1/**, credential_binding: { provider: aws }"),
  withEndpoints("host: '*.a.test', port: 6443"),
  withEndpoints("allowed_ips: [10.1.0.0/16], port: 443"),
  under("mcp", "mcp: { allow_all_known_mcp_methods: true }, rules: [{ allow: {} }]"),
  under("mcp", "mcp: { allow_all_known_mcp_methods: true }, rules: [{ allow: { tool: { any: [a*, b] } } }]"),
  ...["**", "**/a", "/.well-known/*", "/v[^0-9]/{a,b}/?", "/a%20b/%*"].map((glob) => path(glob).replace("§", "")),
  `${plain("tls: skip")}network_middlewares: { a: { ${GUARD}, on_error: fail_open } }`,
  `${plain("tls: skip")}network_middlewares: { a: { middleware: b, endpoints: { include: [a.test], exclude: [a.test] } } }`,
])("sound policy %# gets no finding", (text) => {
  expect(readPolicyText(text).findings).toEqual([]);
});
