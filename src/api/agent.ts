import type { ImageProgress } from "./images.ts";
import type { CreateOptions } from "./types.ts";

export type ReasoningEffort = "auto" | "off" | "low" | "medium" | "high" | "max";

/** A model, and the server that runs it. */
export interface AgentEndpoint {
  /** The API's base. "/v1" is added unless it ends in a version already. */
  url: string;
  model: string;
  /** Default: "openai", which is Chat Completions. */
  api?: "openai" | "anthropic";
  /** It stays in this process, and is masked in all that the agent shows, stores or sends. */
  key?: string;
  /** What the session records it as. Default: `api`. */
  name?: string;
  /** Goes after `url`, in place of "/v1/chat/completions" or "/v1/messages". */
  path?: string;
  headers?: Readonly<Record<string, string>>;
  /** In tokens. Default: 128,000, or 200,000 for Anthropic's API. */
  contextWindow?: number;
  /** For each reply. By default it is left to the server, wherever the API allows that. */
  maxOutputTokens?: number;
  /** Default: "auto", which leaves it to the server. */
  reasoningEffort?: ReasoningEffort;
  /** For a server that sends its reasoning in the text, between <think> tags. */
  inlineReasoning?: boolean;
  /** For a server that never says that a reply is whole. One that is cut off may then pass for whole. */
  allowUnfinished?: boolean;
  /** Lets the key go over plain HTTP to another machine. */
  allowInsecureHttp?: boolean;
  /** How long a reply may take to begin. Default: 45 s. */
  openTimeoutMs?: number;
  /** How long it may then be silent. Default: 15 minutes. */
  idleTimeoutMs?: number;
  retry?: AgentRetry;
}

export interface AgentRetry {
  /** For each call of the model. Default: 3. */
  maxRetries?: number;
  /** Default: 1 s. */
  initialDelayMs?: number;
  /** Default: 60 s. It does not bound a server's Retry-After, which may be up to an hour. */
  maxDelayMs?: number;
  /** What each delay is multiplied by. Default: 2. */
  factor?: number;
}

/** Either a `command`, which runs on this machine and outside the box, or a `url`. */
export interface McpServer {
  command?: string;
  args?: readonly string[];
  /** It gets these, and HOME, LOGNAME, PATH, SHELL, TERM and USER. */
  env?: Readonly<Record<string, string>>;
  cwd?: string;
  url?: string;
  headers?: Readonly<Record<string, string>>;
  /** What is tried first at `url`. Default: "http", which is Streamable HTTP. */
  transport?: "http" | "sse";
  /** Fails the run if it cannot be reached. By default that is a warning. */
  required?: boolean;
  /** By the server's own names for them. */
  enabledTools?: readonly string[];
  disabledTools?: readonly string[];
  /** Default: 10 s. */
  connectTimeoutMs?: number;
  /** Default: 60 s. */
  callTimeoutMs?: number;
}

/** The last two have no box. With "external-sandbox", the caller has confined this process. */
export type AgentSandbox = "workspace-write" | "read-only" | "danger-full-access" | "external-sandbox";

export type AgentBoxOptions = Pick<
  CreateOptions,
  | "image"
  | "pull"
  | "driver"
  | "accel"
  | "user"
  | "mounts"
  | "hide"
  | "limits"
  | "labels"
  | "policy"
  | "allow"
  | "allowInternet"
  | "presets"
  | "secrets"
  | "hostPorts"
>;

export interface AgentOptions {
  /** It may be left out with `resume`. */
  prompt?: string;
  endpoint: AgentEndpoint;
  /** Default: the current folder. */
  workspace?: string;
  /** Default: "workspace-write". */
  sandbox?: AgentSandbox;
  /** The name or id of a box to work in, or what to make a new one with. Paths in `hide` start at the workspace. */
  box?: string | AgentBoxOptions;
  /** A folder of the image or of the named box, to work in. The workspace is then not mounted. */
  workdir?: string;
  /** The box changes its own copy of the workspace, and is kept if it has changed any of it. */
  review?: boolean;
  /** Gives the changes as `patch`. It needs `review`, or an image and `workdir`. */
  patch?: boolean;
  /** Lets the workspace be your home, or a folder above it. */
  allowHome?: boolean;
  /** Variables for the commands that the model runs. */
  env?: Readonly<Record<string, string>>;
  /**
   * "auto", the default, runs every call. "restricted" refuses what could not be undone: bash is left out, and only
   * ordinary files of a git work tree can be written. "no-tools" is one question and its answer, with no session.
   */
  mode?: "auto" | "restricted" | "no-tools";
  /** Lets a restricted run use bash, in a box. */
  allowShell?: boolean;
  /** Names, in any case. A last "*" stands for any ending, and "file" for read, write and edit. */
  allowedTools?: readonly string[];
  disallowedTools?: readonly string[];
  mcpServers?: Readonly<Record<string, McpServer>>;
  /** More files like AGENTS.md, by their paths from the working folder. */
  instructionFiles?: readonly string[];
  appendSystemPrompt?: string;
  /** Calls of the model, in this run. */
  maxTurns?: number;
  /** Input and output together, in this run. It is checked before each call. */
  maxTotalTokens?: number;
  timeoutMs?: number;
  /** A session's id, or the start of one. With true, the workspace's latest. */
  resume?: string | true;
  /** Where boxes are kept, as for `Runtime.open`. */
  home?: string;
  /** Where sessions are kept. Default: `headless` in the home. */
  stateFolder?: string;
  /** The next call of the model waits for a promise that this returns. If it throws, the run fails. */
  onEvent?: (event: AgentEvent) => unknown;
  /** For the image's pull, if there is one. */
  onProgress?: (progress: ImageProgress) => void;
  /** Ends the tools and the box. The run then resolves, as "interrupted". */
  signal?: AbortSignal;
}

/** What the server did not report is left out. */
export interface TokenUsage {
  /** Cached ones included. */
  inputTokens: number;
  outputTokens: number;
  reasoningTokens?: number;
  cacheReadTokens?: number;
  cacheWriteTokens?: number;
}

export type ToolErrorCategory =
  | "invalid_input"
  | "missing_field"
  | "execution_failed"
  | "timeout"
  | "cancelled"
  | "not_available"
  | "permission_denied"
  /** It ran, and said that it had failed, as by an exit code. */
  | "tool_reported_failure";

export interface ToolResult {
  id: string;
  name: string;
  /** As the model gets it. */
  output: string;
  error: ToolErrorCategory | null;
  /** Why the sandbox or the mode refused it, if one did. */
  denial?: string;
  exitCode?: number;
  truncated?: boolean;
  /** The file that has all of a cut output, where the tools run. */
  artifact?: string;
  /** In ISO 8601. */
  startedAt: string;
  durationMs: number;
}

/** Later releases may add other types. */
export type AgentEvent =
  | { type: "session"; id: string; resumed: boolean }
  /** A piece of the answer. */
  | { type: "text"; text: string }
  | { type: "tool_call"; id: string; name: string; input: Record<string, unknown>; startedAt: string }
  /** After each call of the model. `usage` is null if the server gave none. */
  | { type: "turn"; turn: number; usage: TokenUsage | null; durationMs: number }
  | ({ type: "tool_result" } & ToolResult)
  /** The last `discardedCharacters` of text were of the reply that failed. */
  | { type: "retry"; reason: string; delayMs: number; discardedCharacters: number }
  /** The counts are estimates. */
  | { type: "compaction"; tokensBefore: number; tokensAfter: number }
  | { type: "warning"; message: string };

export type AgentEndReason =
  "resolved" | "canceled" | "budget_exhausted" | "timeout" | "model_error" | "infrastructure_error" | "unresolved";

export type AgentErrorCategory =
  | "network"
  | "timeout"
  | "authentication"
  | "authorization"
  | "rate_limit"
  | "budget"
  | "invalid_input"
  | "parse"
  | "tool"
  | "state"
  | "internal";

export interface AgentResult {
  status: "completed" | "failed" | "interrupted";
  reason: AgentEndReason;
  error: { category: AgentErrorCategory; message: string } | null;
  /** The model's last words. */
  answer: string;
  /** The server's own word for why that reply ended. */
  stopReason: string | null;
  /** For `resume`. Null if no session was begun. */
  sessionId: string | null;
  /** The name of the box that holds the work, if one is left. */
  box: string | null;
  /** For `git apply`, if `patch` was asked for. A run that failed has one too. */
  patch: Buffer | null;
  /** These are of this run alone. */
  usage: TokenUsage;
  turns: number;
  toolCalls: number;
  durationMs: number;
  /** How many messages the model's context holds. */
  messageCount: number;
}
