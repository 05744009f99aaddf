// The user's file of MCP servers. No file of the workspace's is ever taken for it.
import { dirname, isAbsolute, resolve } from "node:path";
import type { McpServer } from "../../api/agent.ts";
import { MalformedCall, refuseRepeatedKeys } from "../../policy/calls/json.ts";
import { errorMessage, invalid } from "../../support/failures.ts";
import { isFields } from "../../support/json.ts";
import { quoted } from "../../support/text.ts";
import { usualFile, type Warn, withHome } from "./config.ts";
import { hintOn, readSettingsFile, Settings, variable } from "./settings.ts";

const FILE_KEYS = ["mcpServers", "servers", "timeouts", "$schema"];
const SERVER_KEYS = [
  ...["command", "args", "env", "cwd", "url", "headers", "env_headers", "bearer_token_env_var", "transport", "type"],
  ...["enabled", "disabled", "required", "enabled_tools", "disabled_tools", "description"],
  ...["connect_timeout", "execute_timeout", "read_timeout"],
];

class UnsetVariable extends Error {}

export function findMcpFile(config: Settings, warn: Warn): string | undefined {
  const named = variable("MCP_CONFIG");
  if (named) return resolve(withHome(named));
  const written = withHome(config.text("mcp_config_path") ?? "");
  if (isAbsolute(written)) return written;
  // It would be read from wherever the agent is started, which is mostly the workspace.
  if (written) warn(`${config.place("mcp_config_path")} is ignored, as it is not an absolute path.`);
  return usualFile("mcp.json");
}

/** Looked for outside strings. The parser's own message may quote the file, and often has no position. */
const SLIPS: [sign: RegExp, advice: string][] = [
  [/\/[/*]|#/, " Remove the comment."],
  [/[}\]](?<=,\s*.)/, " Remove the comma after the last item."],
  [/'/, " Use double quotes."],
  [/NaN|Infinity|undefined|None|True|False/, " Write a number, true, false or null."],
  [/\\/, " Write each backslash twice."],
];
const STRING = /"(?:[^"\\\n]|\\["\\/bfnrtu])*"/g;

function syntaxAdvice(text: string, error: unknown): string {
  const bare = text.replace(STRING, (string) => "s".repeat(string.length));
  const lineAt = (offset: number) => `, at line ${bare.slice(0, offset).split("\n").length}.`;
  const hinted = bare.split("\n").find(hintOn);
  if (hinted) return lineAt(bare.indexOf(hinted)) + hintOn(hinted);
  for (const [sign, advice] of SLIPS) if (sign.test(bare)) return lineAt(bare.search(sign)) + advice;
  const position = /at position (\d+)/.exec(errorMessage(error))?.[1];
  return `${position ? lineAt(Number(position)) : "."} Check its commas, brackets and quotes.`;
}

function readJson(path: string): Settings {
  const text = readSettingsFile(path);
  let value: unknown;
  try {
    value = JSON.parse(text.trim() === "" ? "{}" : text);
    refuseRepeatedKeys(text);
  } catch (error) {
    if (error instanceof MalformedCall)
      throw invalid(`In ${quoted(path)}, ${error.message}. Keep one, or join the two.`);
    throw invalid(`${quoted(path)} is not valid JSON${syntaxAdvice(text, error)}`);
  }
  if (isFields(value)) return new Settings(path, value);
  throw invalid(`${quoted(path)} must hold an object, such as {"mcpServers": {}}.`);
}

function requiredVariable(name: string, otherwise?: string): string {
  const value = Object.hasOwn(process.env, name) ? process.env[name] : undefined;
  if (value === undefined && otherwise === undefined)
    throw new UnsetVariable(`the variable ${quoted(name)} is not set`);
  return value || (otherwise ?? "");
}

function mapValues(pairs: Record<string, string>, map: (value: string) => string): Record<string, string> {
  return Object.fromEntries(Object.entries(pairs).map(([name, value]) => [name, map(value)]));
}

function serverOf(entry: Settings, timeouts: Settings | undefined, cwd: string): McpServer {
  const expand = (text: string) =>
    text.replace(/\$\{(\w+)(?::-([^}]*))?\}/g, (_, name, otherwise) => requiredVariable(name, otherwise));
  const [token, folder] = [entry.text("bearer_token_env_var"), entry.text("cwd")];
  const seconds = (key: string) => entry.seconds(key) ?? timeouts?.seconds(key);
  const enabledTools = entry.list("enabled_tools");
  return {
    command: entry.text("command"),
    args: entry.list("args"),
    env: mapValues(entry.pairs("env"), expand),
    cwd: folder ? resolve(dirname(entry.file), withHome(folder)) : cwd,
    url: entry.text("url"),
    headers: {
      ...entry.pairs("headers"),
      ...mapValues(entry.pairs("env_headers"), (name) => requiredVariable(name)),
      ...(token && { Authorization: `Bearer ${requiredVariable(token)}` }),
    },
    transport: (entry.text("transport") ?? entry.text("type"))?.toLowerCase() === "sse" ? "sse" : "http",
    required: entry.flag("required"),
    // CodeWhale writes an empty list where all are meant.
    enabledTools: enabledTools?.length ? enabledTools : undefined,
    disabledTools: entry.list("disabled_tools"),
    connectTimeoutMs: seconds("connect_timeout"),
    callTimeoutMs: seconds("execute_timeout"),
  };
}

/** `cwd` is where a server that names no folder of its own is started. */
export function readMcpFile(path: string, cwd: string, warn: Warn): Record<string, McpServer> {
  const file = readJson(path);
  const warnOfStrays = (settings: Settings, known: string[]) => {
    for (const [key, likely] of settings.strays(known)) {
      warn(`${settings.place(key)} is ignored.${likely ? ` Did you mean ${quoted(likely)}?` : ""}`);
    }
  };
  warnOfStrays(file, FILE_KEYS);
  const servers = new Map<string, McpServer>();
  for (const list of [file.table("servers"), file.table("mcpServers")]) {
    for (const name of list?.keys ?? []) {
      const entry = list?.table(name);
      if (!entry || entry.flag("enabled") === false || entry.flag("disabled")) continue;
      warnOfStrays(entry, SERVER_KEYS);
      try {
        servers.set(name, serverOf(entry, file.table("timeouts"), cwd));
      } catch (error) {
        if (!(error instanceof UnsetVariable)) throw error;
        if (entry.flag("required"))
          throw invalid(`The MCP server ${quoted(name)} is required, and ${error.message}. Set it.`);
        warn(`Going on without the MCP server ${quoted(name)}: ${error.message}.`);
      }
    }
  }
  return Object.fromEntries(servers);
}
