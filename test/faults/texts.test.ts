// The files that people write, as editors, word processors and chats leave them.
import { join } from "node:path";
import { expect, test } from "vitest";
import { readProfile } from "../../src/cli/agents/profile-format.ts";
import { readEnvFile } from "../../src/cli/env-file.ts";
import { readUserConfig } from "../../src/cli/headless/config.ts";
import { readMcpFile } from "../../src/cli/headless/mcp-file.ts";
import { readProject } from "../../src/cli/project/format.ts";
import { readPolicyText } from "../../src/policy/read/read.ts";
import { checkToken, readTokenFile } from "../../src/remote/credentials.ts";
import { tempFolder, writeFiles } from "../support/machine.ts";

const fileOf = (content) => join(writeFiles(tempFolder(), { file: content }), "file");
const READERS = {
  env: (content) => Object.fromEntries(readEnvFile(fileOf(content))),
  mcp: (content) => readMcpFile(fileOf(content), "/", () => {}),
  toml: (content) => readUserConfig({ config: fileOf(content) }, "/", () => {}).text("sandbox_mode"),
  token: (content) => checkToken(readTokenFile(fileOf(content))),
  project: (content) => readProject("/project/holdfast.yaml", Buffer.from(content)),
  profile: (content) => readProfile("profile.yaml", Buffer.from(content)),
  policy(content) {
    const { policy, findings } = readPolicyText(Buffer.from(content));
    if (!policy) throw new Error(findings.map(({ line, message }) => `${line}: ${message}`).join("\n"));
    return policy;
  },
};

const server = (fields) => `{\n"mcpServers": {"a": {\n${fields}\n}}}`;
const denying = (method) => `version: 1
network_policies:
  a:
    binaries: [{ path: /** }]
    endpoints:
      - { host: a.test, port: 443, protocol: rest, access: full, deny_rules: [{ method: ${method}, path: /a }] }
`;

test.each([
  ["env", 'A="é"\nB=2\n'],
  ["mcp", server('"command": "é"')],
  ["toml", '# é\nsandbox_mode = "read-only"\n'],
  ["token", "hf_token\n"],
  ["project", "version: 1\nhide: [é]\n"],
  ["profile", "version: 1\nprogram: é\n"],
  ["policy", denying('"DELETE"')],
])("a %s file reads the same however it is saved, or else the encoding is named", (kind, text) => {
  const marked = `\ufeff${text.replaceAll("\n", "\r\n")}`;
  const ways = [
    marked,
    text.replaceAll("\n", "\r"),
    Buffer.from(marked, "utf16le"),
    Buffer.from(marked, "utf16le").swap16(),
  ];
  for (const saved of ways) expect(READERS[kind](saved)).toEqual(READERS[kind](text));
  expect(() => READERS[kind](Buffer.from(text.replace("é", "e"), "utf16le"))).toThrow(/UTF-8|not a token/);
});

test.each([
  [
    "project",
    "version: 1\nenv: { A: 010, B: 1.10, C: True, D: 1e3 }",
    { env: { A: "010", B: "1.10", C: "True", D: "1e3" } },
  ],
  ["project", 'version: 1\nenv: { A: "“a”", B: a “b” }', { env: { A: "“a”", B: "a “b”" } }],
  ["profile", "version: 1\nprogram: a\nargs: [007, 1.0]", { args: ["007", "1.0"] }],
  ["mcp", server('"url": "http://a.test", "type": "SSE"'), { a: { transport: "sse" } }],
  ["mcp", server('"command": "a", "env": {"A_B": "1", "AB": 2}'), { a: { env: { A_B: "1", AB: "2" } } }],
  ["env", 'A="{\\"a\\":\n1}"\nB=\'“b”\'\nC\t=\t1\nC=2', { A: '{\\"a\\":\n1}', B: "“b”", C: "2" }],
])("the %s file %j is read as it was meant", (kind, text, meant) => {
  expect(READERS[kind](text)).toMatchObject(meant);
});

test.each([
  ["policy", denying("“DELETE”"), /^6: This starts with a curly quote/],
  ["project", "version: 1\nhide: [‘hunter2’]", /:2:8: This starts with a curly quote/],
  ["env", "A=“hunter2”", /Line 1 has a curly quote/],
  ["env", 'A="hunter2";\nB=1\nC="c"', /Line 1 goes on after a closing quote/],
  ["toml", 'sandbox_mode = "hunter2"\nsandbox-mode = "b"', /sandbox_mode in .* is set again as sandbox-mode/],
  ["toml", '```toml\napi_key = "hunter2"\n```', /line 1: .*code fence/],
  ["toml", "\napi_key = hunter2", /line 2: .*Put text in quotes/],
  ["mcp", server('"disabled_tools": ["hunter2"], "disabled_tools": []'), /"disabled_tools" is repeated/],
  ["mcp", server('"disabled_tools": ["hunter2"], "disabledTools": []'), /is set again as disabledTools/],
  ["mcp", server('"env": {"A": 1.10}'), /env\.A in .* must be text in quotes/],
  ["mcp", server('"url": "http://hunter2"\n// b'), /line 4\. Remove the comment/],
  ["mcp", server('"command": "hunter2",'), /line 4\. Remove the comma/],
  ["mcp", server('"command": “hunter2”'), /line 3\. Use straight quotes/],
  ["mcp", server('"command": "C:\\hunter2"'), /line 3\. Write each backslash twice/],
  ["mcp", server('"command": "hunter2" "args": []'), /line 3\. Check its commas/],
  ["token", '"hf_hunter2"', /no spaces or quotes/],
])("the %s file %j is refused for its cause", (kind, text, cause) => {
  expect(() => READERS[kind](text)).toThrow(cause);
  expect(() => READERS[kind](text)).not.toThrow("hunter2");
});
