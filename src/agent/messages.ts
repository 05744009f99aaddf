// A conversation, in the form that a transcript keeps.

export interface ToolCall {
  id: string;
  name: string;
  input: Record<string, unknown>;
  /** Why its arguments could not be read. Such a call is never run. */
  flaw?: string;
  /** Fields of the server's own, which it wants back untouched. */
  echo?: Record<string, unknown>;
}

export interface Thought {
  text: string;
  /** Anthropic's signature, or its redacted text. */
  echo?: Record<string, unknown>;
}

export interface UserMessage {
  role: "user";
  text: string;
  /** Set on what the agent wrote, not the user. */
  origin?: "notice" | "summary";
}

export interface AssistantMessage {
  role: "assistant";
  /** Only that model is given back its thoughts and echoes. */
  model: string;
  text: string;
  thoughts: Thought[];
  calls: ToolCall[];
  echo?: Record<string, unknown>;
}

export interface ToolMessage {
  role: "tool";
  id: string;
  name: string;
  output: string;
  isError: boolean;
}

export type Message = UserMessage | AssistantMessage | ToolMessage;

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** An empty object, for anything else. */
export function recordOf(value: unknown): Record<string, unknown> {
  return isRecord(value) ? value : {};
}

/** An empty string, for anything else. */
export function stringOf(value: unknown): string {
  return typeof value === "string" ? value : "";
}

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
