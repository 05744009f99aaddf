// Rewrites what an OpenAI-compatible server sends as what OpenAI would send, which is what the provider reads.
import { createParser } from "eventsource-parser";
import { fieldsOf, isFields, listOf, parseJson, textOf } from "../../support/json.ts";
import type { RawCall } from "./dialect.ts";
import { cutOff, errorInStream, ModelFailure } from "./failures.ts";
import { CallAssembler } from "./openai-calls.ts";

const DONE = "[DONE]";

function event(delta: object, finish_reason?: string, usage?: object): string {
  return `data: ${JSON.stringify({ choices: [{ delta, finish_reason }], usage })}\n\n`;
}

function count(value: unknown): number | undefined {
  return typeof value === "number" && value >= 0 ? value : undefined;
}

function plainUsage(usage: Record<string, unknown>): object {
  const cached = fieldsOf(usage.prompt_tokens_details).cached_tokens ?? usage.prompt_cache_hit_tokens;
  return {
    prompt_tokens: count(usage.prompt_tokens),
    completion_tokens: count(usage.completion_tokens),
    prompt_tokens_details: { cached_tokens: count(cached ?? usage.cached_tokens) },
    completion_tokens_details: { reasoning_tokens: count(fieldsOf(usage.completion_tokens_details).reasoning_tokens) },
  };
}

function notAReply(text: string): ModelFailure {
  const failure = new ModelFailure("parse", "The model's server did not answer with a chat completion", "retry");
  return Object.assign(failure, { said: text, advice: "Check the base URL." });
}

/** One reply. What the provider would drop is kept here, to be sent back. */
export class OpenAiStream {
  calls: RawCall[] = [];
  readonly reasoningDetails: unknown[] = [];

  readonly #allowUnfinished: boolean;
  readonly #assembler = new CallAssembler();
  #finishReason = "";
  #usage: object | undefined;
  #isDone = false;

  constructor(allowUnfinished: boolean) {
    this.#allowUnfinished = allowUnfinished;
  }

  async *rewrite(body: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    const decoder = new TextDecoder();
    let rewritten = "";
    /** The body, for as long as it might be one piece of JSON, and no stream. */
    let whole: string | null = "";
    const parser = createParser({
      onEvent: ({ data }) => {
        whole = null;
        rewritten += this.#take(data.trim());
      },
    });
    for await (const bytes of this.#untilItEnds(body)) {
      const text = decoder.decode(bytes, { stream: true });
      if (whole !== null) whole += text;
      parser.feed(text);
      if (this.#isDone) break;
      if (rewritten) yield Buffer.from(rewritten);
      rewritten = "";
    }
    // The last event may lack its blank line.
    if (!this.#isDone) parser.feed("\n\n");
    if (whole?.trim() && !/^\s*(:|data|event)/.test(whole)) rewritten += this.#takeWhole(whole);
    yield Buffer.from(rewritten + this.#lastEvent());
  }

  /** After a finish_reason, a lost connection loses at most the usage. */
  async *#untilItEnds(body: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    try {
      yield* body;
    } catch (error) {
      if (!this.#finishReason || !(error instanceof ModelFailure) || error.remedy !== "retry") throw error;
    }
  }

  #takeWhole(text: string): string {
    const { choices, error } = fieldsOf(parseJson(text));
    if (!error && listOf(choices).length === 0) throw notAReply(text);
    const rewritten = this.#take(text);
    this.#isDone = true;
    return rewritten;
  }

  #take(data: string): string {
    this.#isDone ||= data === DONE;
    if (this.#isDone || data === "") return "";
    const chunk = parseJson(data);
    // To go on without it would be to lose a piece of the text, or of a command.
    if (chunk === undefined) throw data.startsWith("{") ? cutOff() : notAReply(data);
    const { choices, error, usage, object } = fieldsOf(chunk);
    const choice = fieldsOf(listOf(choices)[0]);
    if (error || choice.error || object === "error") throw errorInStream(error || choice.error || chunk);
    if (choice.finish_reason === "error") throw errorInStream("It gave no cause.");

    const reported = usage ?? choice.usage;
    if (isFields(reported)) this.#usage = plainUsage(reported);
    this.#finishReason = textOf(choice.finish_reason) || this.#finishReason;
    const delta = fieldsOf(choice.delta ?? choice.message);
    for (const call of listOf(delta.tool_calls)) this.#assembler.add(call);
    if (isFields(delta.function_call)) this.#assembler.add({ function: delta.function_call });
    for (const detail of listOf(delta.reasoning_details)) this.reasoningDetails.push(detail);

    const reasoning = [delta.reasoning_content, delta.reasoning, delta.reasoning_text].map(textOf).find(Boolean);
    const content = Array.isArray(delta.content) ? delta.content : textOf(delta.content) + textOf(delta.refusal);
    return reasoning || content.length > 0 ? event({ content, reasoning_content: reasoning }) : "";
  }

  /** Calls are passed on only now, and whole, so none of a reply that was cut off can run. */
  #lastEvent(): string {
    if (!this.#finishReason && !this.#isDone && !this.#allowUnfinished) throw cutOff();
    this.calls = this.#assembler.finish();
    const calls = this.calls.map(({ id, name, arguments: text }, index) => ({
      index,
      id,
      function: { name, arguments: text },
    }));
    return event({ tool_calls: calls }, this.#finishReason || "stop", this.#usage);
  }
}
