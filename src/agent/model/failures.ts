// Reads what went wrong with a call of the model, and says whether trying again can help.
import type { AgentErrorCategory } from "../../api/agent.ts";
import { fieldsOf, parseJson, textOf } from "../../support/json.ts";
import { RunFailure } from "../failure.ts";

// A longer wait is more likely a slip of the server's than a plan.
const MAX_RETRY_AFTER_MS = 3600_000;
// What is matched of an error.
const MAX_SAID_CHARACTERS = 16 * 1024;

const OVERFLOW = new RegExp(
  [
    "context_length_exceeded",
    "maximum context length",
    "prompt is too long",
    "input is too long",
    "exceeds the context window",
    "exceeds the available context size",
    "greater than the context length",
    "maximum prompt length",
    "reduce the length of the messages",
    "input token count.{0,80}exceeds",
    "exceeded model token limit",
    "context window exceeds limit",
    "exceed context limit",
  ].join("|"),
  "i",
);
const SPENT_QUOTA =
  /insufficient[_ ](quota|balance|credit|fund)|exceeded your current quota|out of credits|credit balance|quota.{0,30}(exhausted|spent|used up)|(daily|monthly|spending|billing)[_ ](hard[_ ])?(quota|limit)/i;
// An error inside a stream has no status of its own.
const STATUS_BY_KIND: [RegExp, number][] = [
  [/rate_limit|insufficient_quota/, 429],
  [/authentication|invalid_api_key/, 401],
  [/permission/, 403],
  [/invalid_request|not_found|content_filter/, 400],
];

/** "retry" waits and asks again, and "compact" asks again with less. */
export type Remedy = "retry" | "compact" | null;

export class ModelFailure extends RunFailure {
  override readonly name = "ModelFailure";
  readonly remedy: Remedy;
  /** The server's own words. They are whole, so that a key in them can still be masked. */
  said = "";
  advice = "";
  /** Whether the server gave no words, so that the remedy rests on its status alone. */
  isGuess = false;
  retryAfterMs: number | undefined;

  constructor(category: AgentErrorCategory, message: string, remedy: Remedy) {
    super("model_error", category, message);
    this.remedy = remedy;
  }

  /** Each bundle has its own copy of this class. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    return value instanceof Error && value.name === "ModelFailure";
  }
}

export function cutOff(): ModelFailure {
  const failure = new ModelFailure("network", "The model's reply was cut off", "retry");
  failure.advice = "If this server never ends its replies properly, set allow_unfinished for it.";
  return failure;
}

/** Seconds, a fraction or a date. */
export function retryAfterMs(header: string | undefined, now = Date.now()): number | undefined {
  const text = header?.trim() ?? "";
  const isDate = /\d:\d\d:\d\d/.test(text);
  const ms = /^\d*\.?\d+$/.test(text) ? Number(text) * 1000 : isDate ? Math.max(0, Date.parse(text) - now) : Number.NaN;
  return ms <= MAX_RETRY_AFTER_MS ? ms : undefined;
}

/** OpenRouter puts the real cause in `metadata.raw`. */
function wordsOf(payload: unknown): string {
  const whole = Array.isArray(payload) ? payload[0] : payload;
  const error = fieldsOf(whole).error ?? whole;
  const { message, detail, metadata } = fieldsOf(error);
  const words = textOf(error) || textOf(message) || textOf(detail) || JSON.stringify(error);
  const { raw } = fieldsOf(metadata);
  return raw ? `${words}: ${textOf(raw) || JSON.stringify(raw)}` : words;
}

function judge(status: number, text: string): [AgentErrorCategory, Remedy, advice?: string] {
  if (status === 402 || (status === 429 && SPENT_QUOTA.test(text))) {
    return ["rate_limit", null, "Waiting will not help: check the account's quota and billing."];
  }
  if (status === 429) return ["rate_limit", "retry"];
  if (status === 401) return ["authentication", null, "Check the key."];
  if (status === 403) return ["authorization", null, "Check that the key may use this model."];
  if (OVERFLOW.test(text) || status === 413 || (status === 400 && text.trim() === "")) {
    return ["invalid_input", "compact", "Shorten the prompt, or use a model with a larger context."];
  }
  if (status >= 499) return ["network", "retry"];
  if (status < 400) return ["invalid_input", null, "The key is never sent after a redirect: give the final URL."];
  return ["invalid_input", null, status === 404 ? "Check the base URL and the model's name." : ""];
}

function failureOf(heading: string, status: number, text: string, said: string): ModelFailure {
  const [category, remedy, advice = ""] = judge(status, text.slice(0, MAX_SAID_CHARACTERS));
  return Object.assign(new ModelFailure(category, heading, remedy), {
    said,
    advice,
  });
}

/** The body may be JSON, HTML or empty. */
export function refusal(status: number, body: string, retryAfter: string | undefined): ModelFailure {
  const payload = parseJson(body);
  const said = payload === undefined ? body.replace(/<[^<>]*>/g, " ") : wordsOf(payload);
  const failure = failureOf(`The model's server answered ${status}`, status, body, said);
  if (status === 429) failure.retryAfterMs = retryAfterMs(retryAfter);
  return failure;
}

/** For an error that came with the status 200. */
export function errorInStream(error: unknown): ModelFailure {
  const { code, type, status } = fieldsOf(error);
  const given = [code, status].map(Number).find((number) => number >= 400 && number < 600);
  const byKind = STATUS_BY_KIND.find(([kind]) => kind.test(`${textOf(type)} ${textOf(code)}`))?.[1];
  const heading = "The model's server failed in the middle of its reply";
  return failureOf(heading, given ?? byKind ?? 500, JSON.stringify(error), wordsOf(error));
}
