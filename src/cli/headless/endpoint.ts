// Which model a launch names: by its flags, then its variables, then its config.
import { secretsInHeaders } from "../../agent/mask.ts";
import { parseBaseUrl } from "../../agent/model/endpoint.ts";
import type { RunStart } from "../../agent/sessions/records.ts";
import type { AgentEndpoint, AgentRetry } from "../../api/agent.ts";
import { isLoopback } from "../../egress/upstream/proxy.ts";
import { likelyWord, offer } from "../../policy/read/spelling.ts";
import { invalid } from "../../support/failures.ts";
import { printable, quoted } from "../../support/text.ts";
import { serverOf } from "../../support/urls.ts";
import type { Warn } from "./config.ts";
import { type AgentFlags, type Launch, parseCount } from "./flags.ts";
import { isOn, Settings, variable } from "./settings.ts";
import { VENDORS, type Vendor } from "./vendors.ts";

const PROVIDER_KEYS = [
  ...["base_url", "model", "api_key", "api_key_env", "auth_mode", "http_headers", "path_suffix", "wire", "kind"],
  ...["context_window", "max_output_tokens", "reasoning_stream_style", "allow_unfinished", "max_concurrency"],
];
const RETRY_KEYS = ["enabled", "max_retries", "initial_delay", "max_delay", "exponential_base"];
// DEEPSEEK_BASE_URL and the like are that vendor's own, and must not lead another's key away.
const OWN_PREFIXES = ["HOLDFAST", "CODEWHALE"];

function providerName(flags: AgentFlags, config: Settings, saved: RunStart | undefined): string {
  const tables = config.table("providers")?.keys ?? [];
  const name = flags.provider ?? saved?.provider ?? variable("PROVIDER") ?? config.text("provider");
  if (name === undefined && tables.length > 1) {
    throw invalid(
      `${quoted(config.file)} has several providers. Choose one with --provider, or with provider = "NAME" at its top.`,
    );
  }
  return name?.trim() ?? tables[0] ?? "openai";
}

/** With its table misspelt, a provider would have the vendor's URL, and the code would go there. */
function requireNoNearMiss(name: string, config: Settings): void {
  const [stray] = config.strays(["provider", "providers"]).filter(([, likely]) => likely);
  if (stray) throw invalid(`${config.place(stray[0])} is not a setting. Did you mean ${quoted(stray[1] ?? "")}?`);
  const near = config.text("provider") === name && likelyWord(name, config.table("providers")?.keys ?? []);
  if (near)
    throw invalid(
      `${quoted(config.file)} has no table for the provider ${quoted(name)}. Did you mean ${quoted(near)}?`,
    );
}

/** Settings at the top of the file count only for its own provider, and only if that has no table. */
function tableOf(name: string, config: Settings, warn: Warn): Settings {
  const table = config.table("providers")?.table(name);
  if (!table) requireNoNearMiss(name, config);
  if (!table) return (config.text("provider") ?? "openai") === name ? config : new Settings(config.file);
  for (const [key, likely] of table.strays(PROVIDER_KEYS)) {
    const remark = `${table.place(key)} is not a setting.${likely ? ` Did you mean ${quoted(likely)}?` : ""}`;
    // If that was meant for the URL, the key would go to the vendor instead.
    if (!table.text("base_url") && (likely === "base_url" || /url|base|endpoint|host/i.test(key)))
      throw invalid(remark);
    warn(remark);
  }
  if (config.text("base_url") && !table.text("base_url")) {
    throw invalid(
      `${config.place("base_url")} is outside its provider's table. Move it under [providers.${printable(name)}].`,
    );
  }
  return table;
}

function keyIn(name: string, source: string): string {
  // Someone who has put the key itself there must not see it in a log.
  const isName = /^[A-Z_][A-Z\d_]{0,63}$|^[A-Za-z_]\w{0,19}$/.test(name);
  const key = Object.hasOwn(process.env, name) ? process.env[name]?.trim() : undefined;
  if (key) return key;
  if (isName) throw invalid(`The variable ${name} is not set, and ${source} names it for the key. Set it.`);
  throw invalid(`${source} takes the name of a variable that holds the key, and there is no variable of that name.`);
}

function keyFor(flags: AgentFlags, table: Settings, url: URL, vendor: Vendor | undefined): string | undefined {
  if (flags["api-key"]?.trim()) return flags["api-key"].trim();
  if (flags["api-key-env"] !== undefined) return keyIn(flags["api-key-env"], "--api-key-env");
  if (table.text("auth_mode") === "none") return undefined;
  const [written, named] = [table.text("api_key"), table.text("api_key_env")];
  const usual = vendor && new URL(vendor.url).origin === url.origin ? vendor.keyVariable : undefined;
  const vendors = usual && process.env[usual]?.trim();
  if (written) return written;
  if (named) return (!process.env[named]?.trim() && vendors) || keyIn(named, table.place("api_key_env"));
  if (vendors || isLoopback(serverOf(url).host) || secretsInHeaders(table.pairs("http_headers")).length > 0) {
    return vendors || undefined;
  }
  const other = 'Name its variable with --api-key-env or api_key_env, or set auth_mode = "none".';
  throw invalid(`There is no key for ${url.host}. ${usual ? `Set ${usual}.` : other}`);
}

function apiOf(table: Settings, vendor: Vendor | undefined): "openai" | "anthropic" {
  const key = table.text("wire") ? "wire" : "kind";
  const api =
    table
      .text(key)
      ?.toLowerCase()
      .replace(/[-_](compatible|messages|chat)$/, "") ??
    vendor?.api ??
    "openai";
  if (api === "openai" || api === "anthropic") return api;
  throw invalid(`${table.place(key)} must be "openai" or "anthropic".`);
}

function retryOf(table: Settings | undefined, warn: Warn): AgentRetry | undefined {
  if (!table) return undefined;
  for (const [key] of table.strays(RETRY_KEYS)) warn(`${table.place(key)} is ignored. ${offer(key, RETRY_KEYS)}`);
  return {
    maxRetries: table.flag("enabled") === false ? 0 : table.count("max_retries", 0),
    initialDelayMs: table.seconds("initial_delay", 0),
    maxDelayMs: table.seconds("max_delay", 0),
    factor: table.number("exponential_base", 1),
  };
}

function secondsIn(name: string): number | undefined {
  const text = variable(name);
  if (text === undefined || Number(text) > 0) return text === undefined ? undefined : Number(text) * 1000;
  throw invalid(`The variable for ${name} takes a number of seconds above 0, and ${quoted(text)} is not one.`);
}

/** `saved` is the last run of a session that is being resumed. */
export function endpointOf(launch: Launch, config: Settings, saved: RunStart | undefined, warn: Warn): AgentEndpoint {
  const { flags } = launch;
  const name = providerName(flags, config, saved);
  const [vendor, table] = [VENDORS.get(name.toLowerCase()), tableOf(name, config, warn)];
  // A vendor's own variables are often set for other programs, so they only fill gaps.
  const ambient = (suffix: string) => vendor && variable(suffix, [name.toUpperCase()]);

  const given =
    flags["base-url"] ?? variable("BASE_URL", OWN_PREFIXES) ?? table.text("base_url") ?? ambient("BASE_URL");
  const url = given ?? vendor?.url;
  if (url === undefined) {
    const known = [...new Set([...(config.table("providers")?.keys ?? []), ...VENDORS.keys()])].filter(
      (each) => each !== name,
    );
    const wayOut = `Give --base-url, or base_url under [providers.${printable(name)}] in ${quoted(config.file)}.`;
    throw invalid(`The provider ${quoted(name)} has no URL. ${wayOut} ${offer(name, known)}`);
  }
  const model =
    flags.model ??
    (saved?.provider === name ? saved.model : undefined) ??
    variable("MODEL", OWN_PREFIXES) ??
    table.text("model") ??
    config.text("model") ??
    config.text("default_text_model") ??
    ambient("MODEL");
  if (!model?.trim()) {
    throw invalid(
      `No model is named. Give --model, or model under [providers.${printable(name)}] in ${quoted(config.file)}.`,
    );
  }

  const { hostname } = parseBaseUrl(url);
  if (saved && saved.host !== hostname && (flags["base-url"] ?? flags.provider) === undefined) {
    throw invalid(
      `That session spoke to ${quoted(saved.host)}, and all of it would now go to ${quoted(hostname)}. ` +
        "Choose with --base-url or --provider.",
    );
  }

  const [api, key] = [apiOf(table, vendor), keyFor(flags, table, parseBaseUrl(url), vendor)];
  const headers = table.pairs("http_headers");
  const asBearer = key && api === "anthropic" && table.text("auth_mode") === "bearer";
  return {
    name,
    url,
    model: model.trim(),
    api,
    ...(asBearer ? { headers: { ...headers, authorization: `Bearer ${key}` } } : { key, headers }),
    path: table.text("path_suffix"),
    contextWindow: table.count("context_window"),
    maxOutputTokens:
      launch.maxOutputTokens ??
      parseCount(variable("MAX_OUTPUT_TOKENS"), "The variable for MAX_OUTPUT_TOKENS") ??
      table.count("max_output_tokens"),
    inlineReasoning: table.text("reasoning_stream_style")?.replace("-", "_") === "inline_tags",
    allowUnfinished: table.flag("allow_unfinished"),
    allowInsecureHttp: isOn(variable("ALLOW_INSECURE_HTTP")),
    openTimeoutMs: secondsIn("STREAM_OPEN_TIMEOUT_SECS"),
    idleTimeoutMs: secondsIn("STREAM_IDLE_TIMEOUT_SECS"),
    retry: retryOf(config.table("retry"), warn),
  };
}
