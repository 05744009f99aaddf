// A run's options, checked and with their defaults filled in.
import { realpathSync, statSync } from "node:fs";
import { resolve } from "node:path";
import type {
  AgentBoxOptions,
  AgentEndpoint,
  AgentEvent,
  AgentOptions,
  AgentSandbox,
  McpServer,
} from "../api/agent.ts";
import { HoldfastError } from "../api/errors.ts";
import * as check from "../box/check.ts";
import { defaultHome } from "../box/home.ts";
import { SYSTEM } from "../box/images/names.ts";
import { CREATE_OPTIONS } from "../box/spec.ts";
import { errorMessage, explained, invalid } from "../support/failures.ts";
import { isFields } from "../support/json.ts";
import { formatSize } from "../support/sizes.ts";
import { quoted } from "../support/text.ts";

// Over the context of any model.
export const MAX_PROMPT_BYTES = 16 * 1024 * 1024;
const MAX_LISTED = 1024;
const MAX_MCP_SERVERS = 64;
// The longest that one of Node's timers can be.
const MAX_WAIT_MS = 24 * 24 * 3600 * 1000;

export const SANDBOXES = ["workspace-write", "read-only", "danger-full-access", "external-sandbox"] as const;
export const EFFORTS = ["auto", "off", "low", "medium", "high", "max"] as const;

const count = check.wholeNumber(1, Number.MAX_SAFE_INTEGER);
const names = check.listOf(MAX_LISTED, check.text);

function milliseconds(least: number): check.Check<number> {
  return (value, name) =>
    check.wholeNumber(least, MAX_WAIT_MS)(typeof value === "number" ? Math.ceil(value) : value, name);
}

function prose(value: unknown, name: string): string {
  if (typeof value !== "string") throw invalid(`${name} must be a string.`);
  if (Buffer.byteLength(value) <= MAX_PROMPT_BYTES) return value;
  throw new HoldfastError(
    "limit_exceeded",
    `The ${name} is over ${formatSize(MAX_PROMPT_BYTES)}. Put the text in a file.`,
  );
}

function factor(value: unknown, name: string): number {
  if (typeof value === "number" && value >= 1 && value <= 100) return value;
  throw invalid(`${name} must be a number from 1 to 100.`);
}

const RETRY_OPTIONS = {
  maxRetries: check.wholeNumber(0, 1000),
  initialDelayMs: milliseconds(0),
  maxDelayMs: milliseconds(0),
  factor,
};

const ENDPOINT_OPTIONS = {
  url: check.text,
  model: check.text,
  api: check.oneOf("openai", "anthropic"),
  key: (value: unknown, name: string) => check.text(value, name).trim(),
  name: check.text,
  path: check.text,
  headers: check.pairs,
  contextWindow: count,
  maxOutputTokens: count,
  reasoningEffort: check.oneOf(...EFFORTS),
  inlineReasoning: check.flag,
  allowUnfinished: check.flag,
  allowInsecureHttp: check.flag,
  openTimeoutMs: milliseconds(1),
  idleTimeoutMs: milliseconds(1),
  retry: (value: unknown) => check.checkOptions(value, RETRY_OPTIONS),
};

function endpoint(value: unknown): AgentEndpoint {
  const { url, model, ...rest } = check.checkOptions(value, ENDPOINT_OPTIONS);
  if (!url || !model) throw invalid("endpoint needs a url and a model.");
  return { url, model, ...rest };
}

const MCP_OPTIONS = {
  command: check.text,
  args: check.words,
  env: check.pairs,
  cwd: check.text,
  url: check.text,
  headers: check.pairs,
  transport: check.oneOf("http", "sse"),
  required: check.flag,
  enabledTools: names,
  disabledTools: names,
  connectTimeoutMs: milliseconds(1),
  callTimeoutMs: milliseconds(1),
};

function mcpServers(value: unknown, option: string): Record<string, McpServer> {
  if (!isFields(value)) throw invalid(`${option} must be an object of servers, by their names.`);
  const checked = check.listOf(MAX_MCP_SERVERS, (entry) => {
    const [name, given] = entry as [string, unknown];
    const server = check.checkOptions(given, MCP_OPTIONS);
    if (!server.command === !server.url)
      throw invalid(`The MCP server ${quoted(name)} needs either a command or a url.`);
    if (server.url && !(/^https?:\/\//i.test(server.url) && URL.canParse(server.url))) {
      throw invalid(`The url of the MCP server ${quoted(name)} must start with https:// or http://.`);
    }
    return [name, server] as const;
  });
  return Object.fromEntries(checked(Object.entries(value), option));
}

const { image, pull, driver, accel, user, mounts, hide, limits, labels } = CREATE_OPTIONS;
const { policy, allow, allowInternet, presets, secrets, hostPorts } = CREATE_OPTIONS;
const BOX_OPTIONS = {
  image,
  pull,
  driver,
  accel,
  user,
  mounts,
  hide,
  limits,
  labels,
  policy,
  allow,
  allowInternet,
  presets,
  secrets,
  hostPorts,
};

function box(value: unknown, name: string): string | AgentBoxOptions {
  if (typeof value === "string") return check.text(value, name);
  check.checkOptions(value, BOX_OPTIONS);
  // As it was given, since the runtime checks it again.
  return value as AgentBoxOptions;
}

const AGENT_OPTIONS = {
  prompt: prose,
  endpoint,
  workspace: check.text,
  sandbox: check.oneOf(...SANDBOXES),
  box,
  workdir: CREATE_OPTIONS.cwd,
  review: check.flag,
  patch: check.flag,
  allowHome: check.flag,
  env: check.pairs,
  mode: check.oneOf("auto", "restricted", "no-tools"),
  allowShell: check.flag,
  allowedTools: names,
  disallowedTools: names,
  mcpServers,
  instructionFiles: names,
  appendSystemPrompt: prose,
  maxTurns: count,
  maxTotalTokens: count,
  timeoutMs: milliseconds(1),
  resume: (value: unknown, name: string): string | true => value === true || check.text(value, name),
  home: check.text,
  stateFolder: check.text,
  onEvent: check.callback<AgentEvent>,
  ...check.TRANSFER_OPTIONS,
};

type Filled =
  | "workspace"
  | "sandbox"
  | "mode"
  | "env"
  | "disallowedTools"
  | "mcpServers"
  | "instructionFiles"
  | "appendSystemPrompt"
  | "home"
  | "stateFolder";

/** `workspace` is a real path. `given` tells a choice from a default. */
export type Plan = AgentOptions &
  Required<Pick<AgentOptions, Filled>> & { given: Pick<AgentOptions, "workspace" | "sandbox"> };

export function defaultStateFolder(home: string = defaultHome()): string {
  return `${home}/headless`;
}

export function isBoxed(sandbox: AgentSandbox): boolean {
  return sandbox === "workspace-write" || sandbox === "read-only";
}

export function workspaceAt(path = "."): string {
  try {
    const real = realpathSync.native(path);
    if (statSync(real).isDirectory()) return real;
  } catch (error) {
    throw invalid(
      `${errorMessage(explained(`use ${quoted(path)} as the workspace`, error))} Give a folder that exists.`,
    );
  }
  throw invalid(`The workspace ${quoted(path)} is not a folder. Give the folder that it is in.`);
}

/** Whatever is asked of a box that there will not be, or that cannot give it, is refused and never left out. */
function checkPlace({ box, workdir, review, patch, sandbox }: Plan): void {
  if (!isBoxed(sandbox) && (box !== undefined || workdir !== undefined || review || patch)) {
    throw invalid(
      `With the sandbox ${sandbox} there is no box, so no image, policy, review or patch. Leave out one or the other.`,
    );
  }
  if (typeof box === "string") {
    if (review || sandbox === "read-only")
      throw invalid("A box that exists has its own mounts. Leave out --review and read-only.");
    return;
  }
  if (sandbox === "read-only" && (review || workdir !== undefined)) {
    throw invalid(
      "A read-only sandbox has no changes to review, and cannot hold an image's folder still. Leave it out.",
    );
  }
  if (workdir !== undefined && (box?.image ?? SYSTEM) === SYSTEM) {
    throw invalid("--workdir names a folder of an --image or a --box. For a folder of this machine, use --workspace.");
  }
  if (workdir !== undefined && review)
    throw invalid("With --workdir nothing is mounted, so there is nothing for --review. Leave it out.");
  if (patch && workdir === "/")
    throw invalid("A patch cannot be made of all of an image. Give the project's folder as --workdir.");
  if (patch && !review && workdir === undefined) {
    throw invalid("A patch is made of a copy. Add --review, or --image and --workdir.");
  }
}

export function planOf(options: AgentOptions): Plan {
  const given = check.checkOptions(options, AGENT_OPTIONS);
  const { sandbox = "workspace-write", mode = "auto", home = defaultHome(), box } = given;
  if (!given.endpoint) throw invalid("The option endpoint is missing. It needs a url and a model.");
  if (!given.prompt?.trim() && !given.resume) throw invalid("The prompt is empty. Say what the agent is to do.");
  if (given.resume && mode === "no-tools") throw invalid("A run with no tools has no session to resume.");
  const workspace = workspaceAt(given.workspace);
  const plan: Plan = {
    env: {},
    disallowedTools: [],
    mcpServers: {},
    instructionFiles: [],
    appendSystemPrompt: "",
    ...given,
    prompt: given.prompt?.trim() ? given.prompt : undefined,
    endpoint: given.endpoint,
    sandbox,
    mode,
    home,
    stateFolder: resolve(given.stateFolder ?? defaultStateFolder(home)),
    workspace,
    box: typeof box === "object" && box.hide ? { ...box, hide: box.hide.map((path) => resolve(workspace, path)) } : box,
    given: { workspace: given.workspace, sandbox: given.sandbox },
  };
  checkPlace(plan);
  return plan;
}
