import fc from "fast-check";
import { expect, test } from "vitest";
import { plainEndpoint } from "../../src/policy/model.ts";
import { BUILT_IN_PROVIDERS, readProviderData, readProviderText } from "../../src/policy/providers/read.ts";
import { marked, samples } from "./read-support.ts";

const HEAD = "id: acme\ndisplay_name: Acme\n";
const credential = (text) => `${HEAD}credentials:\n  - { name: key, env_vars: [KEY]${text} }\n`;
const endpoint = (text) => `${credential("")}binaries: [/**]\nendpoints:\n  - { host: a.test, port: 443, ${text} }\n`;

for (const { name, isValid, bytes } of samples("providers")) {
  test(`${name} ${isValid ? "loads, and again from its stored form" : "is refused"}`, () => {
    const { provider, document, findings } = readProviderText(bytes);
    expect(provider !== null).toBe(isValid);
    expect(findings.filter(({ message }) => message.includes("no key"))).toEqual([]);
    expect(readProviderData(JSON.parse(JSON.stringify(document))).provider).toEqual(provider);
  });
}

test("a profile gives its credentials, and an entry under its own name", () => {
  const text = endpoint("path: /v1/**").replace("[/**]", "[/usr/bin/a, { path: /usr/bin/b }]");
  expect(readProviderText(text)).toMatchObject({ findings: [], unsupported: [] });
  expect(readProviderText(text).provider).toEqual({
    id: "acme",
    credentials: [{ name: "key", variables: ["KEY"], required: false }],
    entry: {
      key: "_provider_acme",
      programs: ["/usr/bin/a", "/usr/bin/b"],
      endpoints: [{ ...plainEndpoint("a.test", [443]), path: "/v1/**" }],
    },
  });
});

test("a profile's JSON-RPC limit is a flat key", () => {
  const text = endpoint("protocol: json-rpc, json_rpc_max_body_bytes: 9, rules: [{ allow: { method: a } }]");
  expect(readProviderText(text).provider.entry.endpoints[0].maxBodyBytes).toBe(9);
});

test.each([
  ["error", 'lacks "id"', "§display_name: Acme"],
  ["error", 'lacks "display_name"', "§id: acme"],
  ["error", "lower-case letters", HEAD.replace("acme", "§Acme")],
  ["error", 'Did you mean "inference"?', `${HEAD}category: §inferance`],
  ["error", 'needs "query_param"', credential(", auth_style: §query")],
  ["error", "exactly once", credential(", path_template: §/v1")],
  ["error", "Two credentials", `${credential("")}  - { name: §key, env_vars: [B] }`],
  ["error", "one of these variables", `${credential("")}  - { name: b, §env_vars: [KEY] }`],
  ["error", 'lacks "host"', endpoint("allowed_ips: [10.0.0.1]").replace("{ host: a.test,", "§{")],
  ["error", "allow_uninspected_credentials", endpoint("tls: §skip")],
  ["error", "allow_uninspected_credentials", endpoint("protocol: §tcp")],
  ["error", 'Did you mean "enforce"?', endpoint("enforcement: §enforced")],
  ["error", "overlaps endpoints[0]", `${endpoint("allowed_ips: [10.0.0.1]")}  - §{ host: a.test, port: 443 }`],
  ["warning", 'Did you mean "description"?', `${HEAD}§descripton: a`],
  ["warning", "get its credentials", endpoint("§credential_binding: { provider: a }")],
  ["warning", "never reaches a box", `${HEAD}credentials: [§{ name: a }]`],
  ["warning", "nothing to reach", `${HEAD}§binaries: [/a]`],
  ["warning", 'No credential is named "b"', `${credential("")}discovery: { credentials: [§b] }`],
])("one %s says %s", (severity, words, source) => {
  const { text, line, column } = marked(source);
  const { findings, provider } = readProviderText(text);
  expect(findings).toMatchObject([{ severity, line, column, message: expect.stringContaining(words) }]);
  expect(provider === null).toBe(severity === "error");
});

test("a secret that was written into a profile is not shown back", () => {
  const { findings } = readProviderText(credential(", value: hunter2").replace("[KEY]", "[KEY=hunter2]"));
  expect(findings).toHaveLength(2);
  expect(JSON.stringify(findings)).not.toContain("hunter2");
});

test.each([
  [credential(", refresh: { strategy: static }"), []],
  [credential(", refresh: { strategy: external }"), []],
  [endpoint("tls: skip, allow_uninspected_credentials: true"), []],
  [credential(", refresh: { strategy: oauth2_refresh_token }"), ["credentials[0].refresh"]],
  [credential(", token_grant: { audience: a }"), ["credentials[0].token_grant"]],
  [endpoint("credential_signing: sigv4, signing_service: s3"), ["endpoints[0].credential_signing"]],
])("profile %# loads, and names what cannot be honoured", (text, fields) => {
  const { findings, unsupported } = readProviderText(text);
  expect([findings, unsupported.map(({ field }) => field)]).toEqual([[], fields]);
});

test.each(Object.entries(BUILT_IN_PROVIDERS))("the built-in %s loads clean, for any program", (id, data) => {
  const provider = { id, credentials: [{ required: true }], entry: { programs: ["/**"] } };
  expect(readProviderData(data)).toMatchObject({ findings: [], unsupported: [], provider });
});

test("no built-in profile answers to a name that every object has", () => {
  expect(BUILT_IN_PROVIDERS.constructor).toBeUndefined();
});

test("no data makes the reader of profiles throw", () => {
  const key = fc.constantFrom("id", "credentials", "endpoints", "binaries", "name", "refresh", "env_vars", "host");
  fc.assert(
    fc.property(fc.object({ key, maxDepth: 4 }), (data) => void readProviderData(data)),
    { numRuns: 1000 },
  );
});
