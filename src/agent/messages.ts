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
