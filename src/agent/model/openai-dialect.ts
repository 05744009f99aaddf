// OpenAI's Chat Completions, as the many servers that offer it really speak it.
import { OpenAICompatibleChatLanguageModel } from "@ai-sdk/openai-compatible";
import type { JSONObject, LanguageModelV3, LanguageModelV3Message } from "@ai-sdk/provider";
import { loadInlineReasoning } from "../bundles/load.ts";
import type { AssistantMessage } from "../messages.ts";
import {
  callOptions,
  type Dialect,
  type Exchange,
  type Question,
  type RawReply,
  readReply,
  responseOf,
  type Speaker,
} from "./dialect.ts";
import { OpenAiStream } from "./openai-stream.ts";

// These refuse a message that has tool calls and no reasoning_content, even if it had no reasoning.
const WANTS_REASONING = /deepseek|kimi|moonshot/i;
const OUTPUT_LIMIT = "the limit on output";
const EFFORTS = { auto: undefined, off: "none", low: "low", medium: "medium", high: "high", max: "xhigh" };

function extraFields(fields: object | undefined): { openaiCompatible: JSONObject } {
  return { openaiCompatible: { ...fields } };
}

export class OpenAiDialect implements Dialect {
  readonly #speaker: Speaker;
  /** The fields that the server has complained of. Each is then sent the other way, or not at all. */
  readonly #refused = new Set<string>();
  readonly #provider: LanguageModelV3;
  #sendsReasoning = false;
  /** These two are of the call that is under way. */
  #fields: Record<string, unknown> = {};
  #fetch: (body: string) => Promise<Response> = () => Promise.reject();

  constructor(speaker: Speaker) {
    this.#speaker = speaker;
    // One serves every call, as making its schemas takes longer than a call's own work. Calls never overlap.
    this.#provider = new OpenAICompatibleChatLanguageModel(speaker.model, {
      provider: "holdfast",
      url: () => "",
      headers: () => ({}),
      transformRequestBody: (body) => ({ ...body, ...this.#fields }),
      fetch: (_, init) => this.#fetch(String(init?.body)),
    });
  }

  async ask(question: Question, { post, onText }: Exchange): Promise<RawReply> {
    const { model: modelId, inlineReasoning, allowUnfinished = false } = this.#speaker;
    const rewriter = new OpenAiStream(allowUnfinished);
    this.#fields = this.#fieldsFor(question);
    this.#fetch = async (body) => responseOf(rewriter.rewrite(await post(body)));
    const model = inlineReasoning ? (await loadInlineReasoning()).withInlineReasoning(this.#provider) : this.#provider;

    if (!this.#refused.has("reasoning_content")) {
      const hasThought = question.messages.some((message) => message.role === "assistant" && message.thoughts.length);
      this.#sendsReasoning = WANTS_REASONING.test(modelId) || (hasThought && !inlineReasoning);
    }
    const { stream } = await model.doStream(
      callOptions(question, {
        assistant: (message) => this.#phrase(message),
        callId: (id) => id,
        resultOptions: (name) => extraFields(this.#refused.has("name") ? {} : { name }),
      }),
    );
    const reply = await readReply(stream, onText);
    const { calls, reasoningDetails } = rewriter;
    return {
      ...reply,
      calls: reply.calls.map((call, index) => ({ ...call, echo: calls[index]?.echo })),
      echo: reasoningDetails.length > 0 ? { reasoning_details: reasoningDetails } : undefined,
    };
  }

  adapt(said: string): string | undefined {
    const { maxOutputTokens, reasoningEffort = "auto" } = this.#speaker;
    const complaints: [field: string, isMeant: boolean, change: string][] = [
      ["reasoning_content", said.includes("reasoning_content"), this.#sendsReasoning ? "without it" : "with it"],
      ["stream_options", /stream_options|include_usage/.test(said), "without it"],
      [
        "max_tokens",
        !!maxOutputTokens && /instead|supported/i.test(said) && said.includes("max_completion_tokens"),
        "with max_completion_tokens",
      ],
      // Launchers set one figure for every model.
      [OUTPUT_LIMIT, !!maxOutputTokens && /max_(completion_)?tokens|in the completion/.test(said), "without it"],
      ["reasoning_effort", reasoningEffort !== "auto" && /reasoning.effort/i.test(said), "without it"],
      ["name", /messages\S*\.name\b|property 'name' is unsupported/.test(said), "without it"],
    ];
    const [field, , change] = complaints.find(([name, isMeant]) => isMeant && !this.#refused.has(name)) ?? [];
    if (!field) return undefined;
    this.#refused.add(field);
    if (field === "reasoning_content") this.#sendsReasoning = !this.#sendsReasoning;
    return `The server objects to how ${field} is given. Asking again ${change}.`;
  }

  /** Whatever can be left out is, since each optional field is refused somewhere. */
  #fieldsFor({ streams, tools, messages }: Question): Record<string, unknown> {
    const { maxOutputTokens, reasoningEffort = "auto" } = this.#speaker;
    return {
      stream: streams,
      stream_options: streams && !this.#refused.has("stream_options") ? { include_usage: true } : undefined,
      [this.#refused.has("max_tokens") ? "max_completion_tokens" : "max_tokens"]: this.#refused.has(OUTPUT_LIMIT)
        ? undefined
        : maxOutputTokens,
      reasoning_effort: this.#refused.has("reasoning_effort") ? undefined : EFFORTS[reasoningEffort],
      ...(tools.length === 0 && messages.some(({ role }) => role === "tool") && { tools: [] }),
    };
  }

  #phrase({ model, text, thoughts, calls, echo }: AssistantMessage): LanguageModelV3Message {
    const isOwn = model === this.#speaker.model;
    const reasoning = isOwn ? thoughts.map((thought) => thought.text).join("") : "";
    return {
      role: "assistant",
      content: calls.map((call) => ({
        type: "tool-call",
        toolCallId: call.id,
        toolName: call.name,
        input: call.input,
        providerOptions: extraFields(isOwn ? call.echo : undefined),
      })),
      providerOptions: extraFields({
        // The provider would send null for none, which some servers refuse.
        content: text,
        ...(this.#sendsReasoning && calls.length > 0 && { reasoning_content: reasoning }),
        ...(isOwn && echo),
      }),
    };
  }
}
