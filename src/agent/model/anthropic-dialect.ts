// Anthropic's Messages API.
import { AnthropicMessagesLanguageModel, getModelCapabilities } from "@ai-sdk/anthropic/internal";
import { APICallError, type JSONObject, type LanguageModelV3Message } from "@ai-sdk/provider";
import { parseJson } from "../../support/json.ts";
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
import { errorInStream } from "./failures.ts";

// The API needs a figure. It counts against the context, so a model's own maximum would leave too little room.
const USUAL_OUTPUT_TOKENS = 32_000;
const OTHER_VENDORS_OUTPUT_TOKENS = 16_384;
const THINKING_TOKENS = { low: 2048, medium: 8192, high: 16_384, max: 31_999 };
const CACHE_UP_TO_HERE = { anthropic: { cacheControl: { type: "ephemeral" } } };

/** A session may have begun with a server whose ids this API refuses. */
function callId(id: string): string {
  return id.replace(/[^\w-]/g, "_");
}

export class AnthropicDialect implements Dialect {
  readonly #speaker: Speaker;

  constructor(speaker: Speaker) {
    this.#speaker = speaker;
  }

  async ask(question: Question, { post, onText }: Exchange): Promise<RawReply> {
    const model = new AnthropicMessagesLanguageModel(this.#speaker.model, {
      provider: "anthropic.messages",
      baseURL: "",
      headers: { "anthropic-version": "2023-06-01" },
      fetch: async (_, init) => {
        const own = Object.entries(init?.headers ?? {}).filter(([name]) => name.startsWith("anthropic-"));
        return responseOf(await post(String(init?.body), Object.fromEntries(own)));
      },
    });
    const options = callOptions(question, { assistant: (message) => this.#phrase(message), callId });
    // Each request begins with all of the last one, which then costs a tenth.
    for (const message of question.tools.length > 0 ? [options.prompt[0], options.prompt.at(-1)] : []) {
      if (message) message.providerOptions = CACHE_UP_TO_HERE;
    }
    const settings = { maxOutputTokens: this.#outputTokens(), providerOptions: { anthropic: this.#thinking() } };
    const { stream } = await model.doStream({ ...options, ...settings }).catch((error) => {
      // The provider throws an error that is the stream's first event, where it passes on any later one.
      const said = APICallError.isInstance(error) && !error.cause && parseJson(error.responseBody ?? "");
      throw said ? errorInStream(said) : error;
    });
    return readReply(stream, onText);
  }

  adapt(): undefined {}

  #outputTokens(): number {
    const { model, maxOutputTokens } = this.#speaker;
    const most = model.includes("claude") ? getModelCapabilities(model).maxOutputTokens : OTHER_VENDORS_OUTPUT_TOKENS;
    return maxOutputTokens ?? Math.min(most, USUAL_OUTPUT_TOKENS);
  }

  #thinking(): JSONObject {
    const { model, reasoningEffort: effort = "auto" } = this.#speaker;
    if (effort === "auto") return {};
    if (effort === "off") return { thinking: { type: "disabled" } };
    // The models that refuse a temperature are those that take an effort in place of a budget.
    if (getModelCapabilities(model).rejectsSamplingParameters) return { thinking: { type: "adaptive" }, effort };
    return { thinking: { type: "enabled", budgetTokens: THINKING_TOKENS[effort] } };
  }

  #phrase({ model, text, thoughts, calls }: AssistantMessage): LanguageModelV3Message {
    const signed = model === this.#speaker.model ? thoughts.filter(({ echo }) => echo) : [];
    return {
      role: "assistant",
      content: [
        ...signed.map(({ text, echo }) => ({
          type: "reasoning" as const,
          text,
          providerOptions: { anthropic: echo as JSONObject },
        })),
        ...(text.trim() ? [{ type: "text" as const, text }] : []),
        ...calls.map(({ id, name, input }) => ({
          type: "tool-call" as const,
          toolCallId: callId(id),
          toolName: name,
          input,
        })),
      ],
    };
  }
}
