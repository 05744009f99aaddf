// What flags, variables and files make of a launch.
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { headersOf, routeOf } from "../../src/agent/model/endpoint.ts";
import { readLaunch } from "../../src/cli/headless/flags.ts";
import { configure } from "../../src/cli/headless/options.ts";
import { setVariable } from "../images/support.ts";
import { tempFolder, writeFiles } from "../support/machine.ts";
import { failureOf } from "../support/streams.ts";

const OPENAI =
  'provider = "openai"\n[providers.openai]\nbase_url = "https://llm.test/v1"\nmodel = "m"\napi_key_env = "MY_KEY"\n';

async function configured(toml, { flags = "", env = {}, files = {}, workspace = tempFolder() } = {}) {
  const home = writeFiles(tempFolder(), { ".codewhale/config.toml": toml, ...files });
  const ambient = Object.keys(process.env).filter((name) =>
    /^(OPENAI|ANTHROPIC|DEEPSEEK|CODEWHALE|XDG|HOLDFAST)_/.test(name),
  );
  const variables = {
    ...Object.fromEntries(ambient.map((name) => [name, undefined])),
    HOME: home,
    MY_KEY: "from-variable",
    ...env,
  };
  for (const [name, value] of Object.entries(variables)) setVariable(name, value);
  const warnings = [];
  const launch = readLaunch(["-C", workspace, ...flags.split(" ").filter(Boolean), "exec", "--auto", "go"]);
  const { options } = await configure(launch, (warning) => warnings.push(warning));
  return { ...options, warnings };
}
const refusal = async (...given) => (await failureOf(configured(...given))).message;

test.each([
  ["with a BOM and CRLF", `\ufeff${OPENAI.replaceAll("\n", " \r\n")}`],
  ["in UTF-16", Buffer.from(`\ufeff${OPENAI}`, "utf16le")],
  ["in camelCase", OPENAI.replace("base_url", "baseUrl").replace("api_key_env", "apiKeyEnv")],
  ["with spaces in its values", OPENAI.replaceAll('= "', '= " ')],
  ["with no provider named", OPENAI.replace(/.*\n/, "")],
  [
    "with CodeWhale's other settings",
    `approval_policy = "never"\ntheme = "dark"\n${OPENAI}max_concurrency = 2\n[tools]\nalways_load = ["Web"]`,
  ],
])("a config %s is read", async (_name, toml) => {
  expect(await configured(toml)).toMatchObject({
    endpoint: { url: "https://llm.test/v1", model: "m", key: "from-variable" },
    warnings: [],
  });
});

test("flags outrank variables, which outrank a profile, which outranks the rest of the file", async () => {
  const toml = `sandbox_mode = "read-only"\n${OPENAI}[profiles.ci]\nsandbox_mode = "external-sandbox"\n[profiles.ci.providers.openai]\nmodel = "p"`;
  const seen = async (how) => configured(toml, how).then(({ endpoint, sandbox }) => `${endpoint.model} ${sandbox}`);
  const env = { CODEWHALE_MODEL: "v", HOLDFAST_SANDBOX_MODE: "workspace-write" };
  expect(await seen({})).toBe("m read-only");
  expect(await seen({ flags: "--profile ci" })).toBe("p external-sandbox");
  expect(await seen({ flags: "--profile ci", env })).toBe("v workspace-write");
  expect(await seen({ flags: "--model f --sandbox-mode danger-full-access", env })).toBe("f danger-full-access");
});

test("the user's table for a project counts, unless --no-project-config", async () => {
  const workspace = tempFolder();
  const toml = `${OPENAI}[projects."${workspace}"]\nallow_shell = true\n[workspace]\nmax_turns = 7`;
  expect(await configured(toml, { workspace })).toMatchObject({ allowShell: true, maxTurns: 7 });
  expect(await configured(toml, { workspace, flags: "--no-project-config" })).toMatchObject({
    allowShell: undefined,
    maxTurns: undefined,
  });
});

test("a provider of the user's own has all of its settings read", async () => {
  const toml = `instructions = ["rules.md"]\nreasoning_effort = "high"
    [providers.corp]\nkind = "openai-compatible"\nwire = "anthropic"\nbase_url = "https://llm.test"\nmodel = "m"\napi_key = "inline"
    auth_mode = "bearer"\ncontext_window = 32_000\npath_suffix = "/chat"\nhttp_headers = { X-Team = "a" }\nallow_unfinished = true
    [retry]\nmax_retries = 5\ninitial_delay = 0.5\nmax_delay = 2\nexponential_base = 3.0`;
  const env = {
    DEEPSEEK_STREAM_IDLE_TIMEOUT_SECS: "2",
    CODEWHALE_MAX_OUTPUT_TOKENS: "77",
    CODEWHALE_TOOL_SURFACE: "shell-only",
  };
  expect(
    await configured(toml, {
      env,
      files: { ".codewhale/rules.md": "Be brief.\n" },
      flags: "--append-system-prompt Last.",
    }),
  ).toMatchObject({
    endpoint: {
      name: "corp",
      api: "anthropic",
      headers: { "X-Team": "a", authorization: "Bearer inline" },
      contextWindow: 32_000,
      path: "/chat",
      allowUnfinished: true,
      reasoningEffort: "high",
      maxOutputTokens: 77,
      idleTimeoutMs: 2000,
      retry: { maxRetries: 5, initialDelayMs: 500, maxDelayMs: 2000, factor: 3 },
    },
    appendSystemPrompt: "Be brief.\n\nLast.",
    disallowedTools: ["file", "search", "list", "mcp_*"],
  });
});

describe("the key", () => {
  const env = { OPENAI_API_KEY: "vendors", OTHER: "other" };
  const keyOf = async (toml, flags) => (await configured(toml, { flags, env })).endpoint.key;

  test("comes from a flag, the file, the named variable or the vendor's own, in that order", async () => {
    const inline = `${OPENAI}api_key = "inline"`;
    expect(await keyOf(inline, "--api-key given")).toBe("given");
    expect(await keyOf(inline, "--api-key-env OTHER")).toBe("other");
    expect(await keyOf(inline, "")).toBe("inline");
    expect(await keyOf(OPENAI, "")).toBe("from-variable");
    expect(await keyOf("", "--model m")).toBe("vendors");
  });

  test("of a vendor goes to no other host", async () => {
    expect(await keyOf("", "--model m --base-url http://localhost:8000")).toBeUndefined();
    expect(await refusal("", { flags: "--model m --base-url https://llm.test", env })).toContain("no key for llm.test");
    expect(await refusal("", { flags: "--model m", env: { ...env, OPENAI_BASE_URL: "https://llm.test" } })).toContain(
      "no key for llm.test",
    );
  });

  test.each([
    ['[providers.openai]\napi_key = "sk-secret-0123456789abcdef\nmodel = "m"', "at line 2"],
    ['[providers.openai]\napi_key = ["sk-secret-0123456789abcdef"]\nmodel = "m"', "must be text"],
    ['[providers.openai]\napi_key_env = "sk-secret-0123456789abcdef"\nmodel = "m"', "takes the name of a variable"],
  ])("is in no error (%#)", async (toml, message) => {
    const said = await refusal(toml);
    expect(said).toContain(message);
    expect(said).not.toContain("sk-secret");
  });
});

test.each([
  [OPENAI.replace("base_url", "base_ulr"), {}, 'Did you mean "base_url"?'],
  [OPENAI.replace("base_url", "endpoint"), {}, "is not a setting"],
  [
    `${OPENAI.replace("providers.", "provders.").replace("model", "x")}`,
    { flags: "--model m", env: { OPENAI_API_KEY: "k" } },
    'Did you mean "providers"?',
  ],
  [
    OPENAI.replace("providers.openai", "providers.opnai"),
    { flags: "--model m", env: { OPENAI_API_KEY: "k" } },
    '"opnai"',
  ],
  [OPENAI.replace('"m"', "“m”"), {}, "Use straight quotes"],
  [OPENAI.replace('model = "m"', ""), {}, "No model is named"],
  [`${OPENAI}context_window = "8k"`, {}, "providers.openai.context_window in"],
  [OPENAI, { flags: "--provider antropic" }, 'Did you mean "anthropic"?'],
  [OPENAI, { flags: "--profile absent" }, "no [profiles.absent]"],
  [OPENAI, { flags: "--config /absent.toml" }, 'Cannot read "/absent.toml"'],
  [OPENAI, { flags: "--box dev --allow a.test" }, "has its own"],
  [OPENAI, { env: { HOLDFAST_MCP_CONFIG: "/absent.json" } }, 'Cannot read "/absent.json"'],
  [OPENAI, { files: { ".codewhale/mcp.json": '{\n"mcpServers": {},\n}' } }, "not valid JSON, at line 3"],
  [OPENAI, { files: { ".codewhale/mcp.json": '{"mcpServers": {"a": {"args": "x"}}}' } }, "mcpServers.a.args in"],
])("mistake %# is refused with %2$j", async (toml, how, message) => {
  expect(await refusal(toml, how)).toContain(message);
});

test.each(["", "{}", '\ufeff{"mcpServers":{}}\r\n', '{"servers":null}'])("the MCP file %j loads", async (text) => {
  expect(await configured(OPENAI, { files: { ".codewhale/mcp.json": text } })).toMatchObject({
    mcpServers: {},
    warnings: [],
  });
});

test("an MCP server has the file's timeouts, unless it has its own, and a folder beside the file", async () => {
  const file = {
    timeouts: { connect_timeout: 3, execute_timeout: 4 },
    mcpServers: { a: { command: "a", cwd: "tools", execute_timeout: 5 } },
  };
  const { mcpServers } = await configured(OPENAI, { files: { ".codewhale/mcp.json": JSON.stringify(file) } });
  expect(mcpServers.a).toMatchObject({
    connectTimeoutMs: 3000,
    callTimeoutMs: 5000,
    cwd: join(process.env.HOME, ".codewhale/tools"),
  });
});

test.each([
  [{ url: "https://a.test" }, "https://a.test/v1/chat/completions"],
  [{ url: "https://a.test/api/v4/" }, "https://a.test/api/v4/chat/completions"],
  [{ url: "https://a.test/openai?api-version=1" }, "https://a.test/openai/v1/chat/completions?api-version=1"],
  [{ url: "https://a.test/v1beta/openai/" }, "https://a.test/v1beta/openai/chat/completions"],
  [{ url: "https://a.test/v1/chat/completions" }, "https://a.test/v1/chat/completions"],
  [{ url: "https://a.test/v1", path: "/chat?x=1" }, "https://a.test/chat?x=1"],
  [{ url: "http://[::1]:8000", api: "anthropic" }, "http://[::1]:8000/v1/messages"],
  [{ url: "http://a.test", allowInsecureHttp: true }, "http://a.test/v1/chat/completions"],
])("%j is the route %s", (endpoint, route) => {
  expect(routeOf(endpoint).href).toBe(route);
});

test("a URL or a key that cannot be used is refused, and not shown", () => {
  expect(() => routeOf({ url: "http://a.test" })).toThrow("ALLOW_INSECURE_HTTP");
  expect(() => routeOf({ url: "a.test/v1" })).toThrow("must start with");
  expect(() => routeOf({ url: "https://me:hunter2@a.test" })).toThrow(/^(?!.*hunter2).*password/);
  expect(() => headersOf({ key: "hunter2\nX: y" })).toThrow(/^The key has a character(?!.*hunter2)/);
});
