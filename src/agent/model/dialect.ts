// What the two APIs have in common, given the AI SDK's providers for them.
import type {
  JSONObject,
  LanguageModelV3CallOptions,
  LanguageModelV3Message,
  LanguageModelV3StreamPart,
  LanguageModelV3Usage,
} from "@ai-sdk/provider";
import type { AgentEndpoint, TokenUsage } from "../../api/agent.ts";
import type { AssistantMessage, Message, Thought } from "../messages.ts";
import { cutOff, errorInStream, ModelFailure } from "./failures.ts";

export interface ToolDescription {
  name: string;
  description: string;
  /** A JSON Schema. */
  parameters: Record<string, unknown>;
}

export interface Question {
  system: string;
  messages: readonly Message[];
  tools: readonly ToolDescription[];
  /** False asks for the reply in one piece, where the API allows that. */
  streams: boolean;
}

export interface RawCall {
  id: string;
  name: string;
  arguments: string;
  echo?: Record<string, unknown>;
}

export interface RawReply {
  text: string;
  thoughts: Thought[];
  calls: RawCall[];
  echo?: Record<string, unknown>;
  stopReason: string;
  usage: TokenUsage | null;
}

export interface Exchange {
  /** The URL and the key are added here, so no library ever holds the key. */
  post(body: string, headers?: Record<string, string>): Promise<AsyncIterable<Buffer>>;
  onText(piece: string): void;
}

export interface Dialect {
  /** One attempt. */
  ask(question: Question, exchange: Exchange): Promise<RawReply>;
  /** Learns from a refusal. If the next request will differ for it, it says how. */
  adapt(said: string): string | undefined;
}

export type Speaker = Pick<
  AgentEndpoint,
  "model" | "maxOutputTokens" | "reasoningEffort" | "inlineReasoning" | "allowUnfinished"
>;

/** What a provider's `fetch` resolves to. */
export function responseOf(body: AsyncIterable<Uint8Array>): Response {
  return new Response(ReadableStream.from(body));
}

export interface Phrasing {
  assistant(message: AssistantMessage): LanguageModelV3Message;
  callId(id: string): string;
  resultOptions?(name: string): Record<string, JSONObject>;
}

export function callOptions({ system, messages, tools }: Question, phrasing: Phrasing): LanguageModelV3CallOptions {
  const phrase = (message: Message): LanguageModelV3Message => {
    if (message.role === "assistant") return phrasing.assistant(message);
    if (message.role === "user") return { role: "user", content: [{ type: "text", text: message.text }] };
    const { id, name, output, isError } = message;
    const result = {
      toolCallId: phrasing.callId(id),
      toolName: name,
      output: { type: isError ? "error-text" : "text", value: output } as const,
      providerOptions: phrasing.resultOptions?.(name),
    };
    return { role: "tool", content: [{ type: "tool-result", ...result }] };
  };
  return {
    prompt: [...(system ? [{ role: "system", content: system } as const] : []), ...messages.map(phrase)],
    tools: tools.map(({ name, description, parameters }) => ({
      type: "function",
      name,
      description,
      inputSchema: parameters,
    })),
  };
}

function usageOf({ inputTokens: input, outputTokens: output }: LanguageModelV3Usage): TokenUsage | null {
  if (input.total === undefined && output.total === undefined) return null;
  return {
    inputTokens: input.total ?? 0,
    outputTokens: output.total ?? 0,
    ...(output.reasoning ? { reasoningTokens: output.reasoning } : {}),
    ...(input.cacheRead ? { cacheReadTokens: input.cacheRead } : {}),
    ...(input.cacheWrite ? { cacheWriteTokens: input.cacheWrite } : {}),
  };
}

function unreadable(error: Error): ModelFailure {
  const failure = new ModelFailure("parse", "The model's reply could not be read", "retry");
  return Object.assign(failure, { said: error.message, advice: "Check that the server speaks this API." });
}

export async function readReply(
  parts: AsyncIterable<LanguageModelV3StreamPart>,
  onText: Exchange["onText"],
): Promise<RawReply> {
  const thoughts = new Map<string, Thought>();
  const calls: RawCall[] = [];
  let text = "";
  let finish: Extract<LanguageModelV3StreamPart, { type: "finish" }> | undefined;
  for await (const part of parts) {
    if (part.type === "error") throw part.error instanceof Error ? unreadable(part.error) : errorInStream(part.error);
    if (part.type === "finish") finish = part;
    if (part.type === "tool-call") calls.push({ id: part.toolCallId, name: part.toolName, arguments: part.input });
    if (part.type === "text-delta") {
      text += part.delta;
      onText(part.delta);
    }
    if (part.type === "reasoning-start" || part.type === "reasoning-delta") {
      const thought = thoughts.get(part.id) ?? { text: "" };
      if (part.type === "reasoning-delta") thought.text += part.delta;
      if (part.providerMetadata?.anthropic) thought.echo = part.providerMetadata.anthropic;
      thoughts.set(part.id, thought);
    }
  }
  if (!finish) throw cutOff();
  const stopReason = finish.finishReason.raw ?? "stop";
  return { text, thoughts: [...thoughts.values()], calls, stopReason, usage: usageOf(finish.usage) };
}
