// Asks the model, and asks again for as long as that may help.
import { setTimeout as delay } from "node:timers/promises";
import type { AgentEndpoint, AgentEvent, AgentRetry, TokenUsage } from "../../api/agent.ts";
import { abortable } from "../../support/async.ts";
import { errorMessage } from "../../support/failures.ts";
import { isFields } from "../../support/json.ts";
import { loadAnthropic, loadOpenAi } from "../bundles/load.ts";
import type { SecretMask } from "../mask.ts";
import type { AssistantMessage, ToolCall } from "../messages.ts";
import type { Dialect, Question, RawCall, RawReply } from "./dialect.ts";
import { headersOf, routeOf } from "./endpoint.ts";
import { ModelFailure } from "./failures.ts";
import { Route } from "./http.ts";

const OPEN_TIMEOUT_MS = 45_000;
// A local model may think this long before its first token.
const IDLE_TIMEOUT_MS = 900_000;
const RETRY: Required<AgentRetry> = { maxRetries: 3, initialDelayMs: 1000, maxDelayMs: 60_000, factor: 2 };
// So that runs which failed together do not all come back together.
const JITTER = 0.1;
const MAX_QUOTED_CHARACTERS = 600;
const HOLDS_KEY = "The call was not made, as its arguments hold the key of this run. Use another value.";

export interface Reply {
  message: AssistantMessage;
  /** In the server's own word. */
  stopReason: string;
  /** Whether it ran out of room, or was withheld by a filter. */
  ending: "whole" | "length" | "filtered";
  usage: TokenUsage | null;
}

function endingOf(stopReason: string): Reply["ending"] {
  if (/^(length|max_tokens|model_length|model_context_window_exceeded)$/i.test(stopReason)) return "length";
  return /^(content_filter|refusal)$/i.test(stopReason) ? "filtered" : "whole";
}

/** A provider wraps what its stream throws. */
function failureBehind(error: unknown): ModelFailure {
  for (let each = error; each instanceof Error; each = each.cause) if (each instanceof ModelFailure) return each;
  const failure = new ModelFailure("parse", "The model's reply could not be read", "retry");
  return Object.assign(failure, { said: errorMessage(error) });
}

export class Model {
  readonly #endpoint: AgentEndpoint;
  readonly #mask: SecretMask;
  readonly #emit: (event: AgentEvent) => void;
  readonly #route: Route;
  readonly #headers: Record<string, string>;
  #dialect: Promise<Dialect> | undefined;

  /** Throws if the endpoint cannot be used. It makes no connection yet. */
  constructor(endpoint: AgentEndpoint, mask: SecretMask, emit: (event: AgentEvent) => void) {
    this.#endpoint = endpoint;
    this.#mask = mask;
    this.#emit = emit;
    this.#headers = headersOf(endpoint);
    this.#route = new Route(routeOf(endpoint));
  }

  /** Loading a provider takes longer than a box takes to boot, so the two can be done at once. */
  load(): Promise<Dialect> {
    this.#dialect ??=
      this.#endpoint.api === "anthropic"
        ? loadAnthropic().then(({ AnthropicDialect }) => new AnthropicDialect(this.#endpoint))
        : loadOpenAi().then(({ OpenAiDialect }) => new OpenAiDialect(this.#endpoint));
    return this.#dialect;
  }

  /** The reply is masked, and so is a ModelFailure's message. Unless `isQuiet`, its text is told as it comes. */
  async ask(question: Question, signal: AbortSignal, isQuiet = false): Promise<Reply> {
    const dialect = await this.load();
    const { maxRetries, initialDelayMs, maxDelayMs, factor } = { ...RETRY, ...this.#endpoint.retry };
    for (let retries = 0; ; ) {
      signal.throwIfAborted();
      const masked = this.#mask.stream();
      let shown = 0;
      const show = (text: string) => {
        if (isQuiet || text === "") return;
        shown += text.length;
        this.#emit({ type: "text", text });
      };
      try {
        const reply = await this.#attempt(dialect, question, (piece) => show(masked(piece)), signal);
        show(masked("", true));
        return this.#settle(reply);
      } catch (error) {
        signal.throwIfAborted();
        const failure = failureBehind(error);
        const change = failure.category === "invalid_input" && dialect.adapt(failure.said);
        if (!change && (failure.remedy !== "retry" || retries >= maxRetries)) throw this.#final(failure, retries + 1);

        const backOffMs = Math.min(initialDelayMs * factor ** retries, maxDelayMs) * (1 + JITTER * Math.random());
        const delayMs = change ? 0 : Math.ceil(failure.retryAfterMs ?? backOffMs);
        if (!change) retries++;
        this.#emit({ type: "retry", reason: change || this.#describe(failure), delayMs, discardedCharacters: shown });
        await abortable(delay(delayMs, null, { signal }), signal);
      }
    }
  }

  close(): void {
    this.#route.close();
  }

  async #attempt(dialect: Dialect, question: Question, onText: (piece: string) => void, outer: AbortSignal) {
    const { openTimeoutMs = OPEN_TIMEOUT_MS, idleTimeoutMs = IDLE_TIMEOUT_MS } = this.#endpoint;
    // A reply that is not streamed begins only when it is whole.
    const limits = { idleTimeoutMs, openTimeoutMs: question.streams ? openTimeoutMs : idleTimeoutMs };
    const attempt = new AbortController();
    const post = (body: string, headers = {}) =>
      this.#route.post({ body, headers: { ...headers, ...this.#headers }, ...limits, signal: attempt.signal });
    try {
      return await abortable(
        dialect.ask(question, { post, onText: (piece) => attempt.signal.aborted || onText(piece) }),
        outer,
      );
    } catch (error) {
      attempt.abort();
      throw error;
    }
  }

  #settle({ calls, stopReason, usage, ...said }: RawReply): Reply {
    const ending = endingOf(stopReason);
    const message: AssistantMessage = {
      role: "assistant",
      model: this.#endpoint.model,
      ...this.#mask.data(said),
      calls: calls.map((call, index) => this.#readCall(call, ending === "length" && index === calls.length - 1)),
    };
    return { message, stopReason: this.#mask.text(stopReason), ending, usage };
  }

  /** Arguments that do not parse are never mended: what was lost of a command may be what made it safe. */
  #readCall({ arguments: given, ...call }: RawCall, mayBeCut: boolean): ToolCall {
    const text = given.trim() || "{}";
    const flawed = (flaw: string): ToolCall => this.#mask.data({ ...call, input: {}, flaw });
    const cut = "The reply reached its length limit in the middle of this call. Make it again, in smaller parts.";
    if (mayBeCut && text === "{}") return flawed(cut);
    try {
      const input: unknown = JSON.parse(text);
      if (!isFields(input)) return flawed("The arguments must be a JSON object.");
      // Masked, it would be another call.
      const flaw = this.#mask.finds(JSON.stringify(input)) ? HOLDS_KEY : undefined;
      return this.#mask.data({ ...call, input, flaw });
    } catch {
      const start = this.#mask.text(text).slice(0, MAX_QUOTED_CHARACTERS);
      return flawed(mayBeCut ? cut : `The arguments are not valid JSON. Make the call again. They began: ${start}`);
    }
  }

  /** Masked before it is cut, or the cut could leave most of a key. */
  #describe({ message, said }: ModelFailure): string {
    const words = this.#mask.text(said).replace(/\s+/g, " ").trim().slice(0, MAX_QUOTED_CHARACTERS);
    return `${message}${words && `: ${words}`}`.replace(/\.?$/, ".");
  }

  #final(failure: ModelFailure, attempts: number): ModelFailure {
    const sentences = [this.#describe(failure), attempts > 1 && `It was tried ${attempts} times.`, failure.advice];
    const final = new ModelFailure(failure.category, sentences.filter(Boolean).join(" "), failure.remedy);
    return Object.assign(final, { isGuess: failure.said.trim() === "" });
  }
}
