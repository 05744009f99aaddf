// Keeps a conversation within the model's context.
import type { Message, ToolMessage } from "./messages.ts";

// Code and JSON take more tokens than prose does. What the server reports corrects this, but only upwards: one that
// silently drops what does not fit reports too little.
const BYTES_PER_TOKEN = 3.5;
const MESSAGE_OVERHEAD_BYTES = 40;
// The rest is for the reply, and for what an estimate gets wrong.
const FULL_SHARE = 0.75;
// These are shares of the room that the system prompt, the tools and the prompts leave.
const RECENT_SHARE = 0.3;
const ENOUGH_SHARE = 0.6;
const SUMMARY_SHARE = 0.15;
const OUTPUT_SHARE = 0.25;
const MIN_ROOM_TOKENS = 2000;
const MIN_STORY_BYTES = 4 * 1024;
const MIN_OUTPUT_BYTES = 2 * 1024;
const MAX_OUTPUT_BYTES = 50 * 1024;
const KEPT_OF_OLD_OUTPUT = 300;
const REMARK_BYTES = 128;
const SHOWN_TO_SUMMARISER = 2000;

const SUMMARY_REQUEST =
  "Below is the earlier part of a coding agent's work. Summarise it for the agent, who will go on with only your " +
  "summary: what the user asked for, what was found, which files were changed and how, what was tried and failed, " +
  "and what remains. Keep paths, commands, names and error messages exact. Answer with the summary alone.";

/** Resolves to the model's answer, or to nothing if it has none to give. */
export type Summarise = (request: string) => Promise<string>;

const sizes = new WeakMap<Message, number>();

function bytesOf(messages: readonly Message[]): number {
  let total = 0;
  for (const message of messages) {
    const size = sizes.get(message) ?? Buffer.byteLength(JSON.stringify(message)) + MESSAGE_OVERHEAD_BYTES;
    sizes.set(message, size);
    total += size;
  }
  return total;
}

export function estimateTokens(messages: readonly Message[]): number {
  return Math.ceil(bytesOf(messages) / BYTES_PER_TOKEN);
}

/** Keeps both ends. */
function clipped(text: string, maxBytes: number): string {
  const bytes = Buffer.byteLength(JSON.stringify(text));
  // With that margin, what has been cut once is left as it is.
  if (bytes <= maxBytes + REMARK_BYTES) return text;
  const half = Math.floor((text.length * maxBytes) / bytes / 2);
  const ends = [text.slice(0, half), text.slice(text.length - half)].map((end) => end.toWellFormed());
  return ends.join(`\n[${text.length - 2 * half} characters were dropped here, to save room]\n`);
}

function withOutputsOf(messages: readonly Message[], maxBytes: number): Message[] {
  const clip = (message: ToolMessage) => ({ ...message, output: clipped(message.output, maxBytes) });
  return messages.map((message) => (message.role === "tool" ? clip(message) : message));
}

/** The first and the last. */
function keptPrompts(messages: readonly Message[]): Message[] {
  const isPrompt = (message: Message) => message.role === "user" && !message.origin;
  return [...new Set([messages.find(isPrompt), messages.findLast(isPrompt)])].filter((prompt) => prompt !== undefined);
}

/** As plain text, it needs no tools, and no server's rules for a history apply to it. */
function told(messages: readonly Message[], maxBytes: number): string {
  const lines = messages.flatMap((message) => {
    if (message.role === "user")
      return message.origin === "summary" ? `Earlier: ${message.text}` : `User: ${clipped(message.text, maxBytes)}`;
    if (message.role === "tool") return `Result: ${clipped(message.output, maxBytes)}`;
    const calls = message.calls.map(({ name, input }) => `Call: ${name} ${clipped(JSON.stringify(input), maxBytes)}`);
    return message.text ? [`Agent: ${message.text}`, ...calls] : calls;
  });
  return lines.join("\n\n");
}

/** The last turns that fit. A call is never parted from its result, and the very last results are cut to fit. */
function splitOffRecent(messages: readonly Message[], maxBytes: number): [older: Message[], recent: Message[]] {
  let start = messages.findLastIndex(({ role }) => role !== "tool");
  const turn = messages.slice(start);
  const spare = maxBytes - bytesOf(turn.slice(0, 1));
  if (spare < 0) return [[...messages], []];
  const last = withOutputsOf(turn, Math.max(KEPT_OF_OLD_OUTPUT, spare / Math.max(1, turn.length - 1)));
  const end = start;
  let bytes = bytesOf(last);
  for (let at = end - 1; at > 0; at--) {
    bytes += bytesOf(messages.slice(at, at + 1));
    if (bytes > maxBytes) break;
    if (messages[at]?.role !== "tool") start = at;
  }
  return [messages.slice(0, start), [...messages.slice(start, end), ...last]];
}

export class Context {
  readonly #fixedBytes: number;
  #windowTokens: number;
  #bytesPerToken = BYTES_PER_TOKEN;

  /** `fixed` is what every request has besides its messages. */
  constructor(windowTokens: number, fixed: unknown) {
    this.#windowTokens = windowTokens;
    this.#fixedBytes = Buffer.byteLength(JSON.stringify(fixed));
  }

  /** With a small model, one long output would fill the context by itself. */
  maxOutputBytes(messages: readonly Message[]): number {
    return Math.floor(Math.max(MIN_OUTPUT_BYTES, Math.min(MAX_OUTPUT_BYTES, this.#roomIn(messages) * OUTPUT_SHARE)));
  }

  /** The bytes that are left for the work, beside what compacting cannot take away. */
  #roomIn(messages: readonly Message[]): number {
    const window = this.#windowTokens * this.#bytesPerToken;
    const taken = this.#fixedBytes + bytesOf(keptPrompts(messages));
    // A prompt that is past the usual mark by itself must not have every turn compacted.
    return Math.max(window * FULL_SHARE - taken, (window - taken) / 2, MIN_ROOM_TOKENS * this.#bytesPerToken);
  }

  tokensIn(messages: readonly Message[]): number {
    return Math.ceil((this.#fixedBytes + bytesOf(messages)) / this.#bytesPerToken);
  }

  isFull(messages: readonly Message[]): boolean {
    return bytesOf(messages) - bytesOf(keptPrompts(messages)) > this.#roomIn(messages);
  }

  /** Learns what the server counted a request as. */
  calibrate(messages: readonly Message[], inputTokens: number): void {
    this.#bytesPerToken = Math.min(BYTES_PER_TOKEN, (this.#fixedBytes + bytesOf(messages)) / inputTokens);
  }

  /** Learns that the server refused a request as too long. */
  overflowed(messages: readonly Message[]): void {
    this.#windowTokens = Math.min(this.#windowTokens, this.tokensIn(messages));
  }

  /**
   * Drops the middles of old outputs, which costs nothing. If that is not enough, a summary takes the place of the
   * older turns. The first and the last prompt stay word for word. Undefined if nothing can go.
   */
  async compact(messages: readonly Message[], summarise: Summarise): Promise<Message[] | undefined> {
    const prompts = keptPrompts(messages);
    const isLoose = (message: Message) => !prompts.includes(message);
    if (!messages.some(isLoose)) return undefined;

    const [promptBytes, space] = [bytesOf(prompts), this.#roomIn(messages)];
    // After a refusal it has to shrink, whatever the estimate says.
    const room = Math.min(bytesOf(messages) - promptBytes, space);
    const [older, recent] = splitOffRecent(messages, room * RECENT_SHARE);
    const pruned = [...withOutputsOf(older, KEPT_OF_OLD_OUTPUT), ...recent];
    if (bytesOf(pruned) - promptBytes <= room * ENOUGH_SHARE || !older.some(isLoose)) return pruned;

    const story = clipped(told(older, SHOWN_TO_SUMMARISER), Math.max(MIN_STORY_BYTES, space * ENOUGH_SHARE));
    const summary =
      (await summarise(`${SUMMARY_REQUEST}\n\n${story}`)).trim() || told(older.filter(isLoose), KEPT_OF_OLD_OUTPUT);
    const text = `The work so far was summarised, to save room:\n\n${clipped(summary, Math.max(MIN_OUTPUT_BYTES, space * SUMMARY_SHARE))}`;
    const [first, ...later] = older.filter((message) => !isLoose(message));
    return [...(first ? [first] : []), { role: "user", text, origin: "summary" }, ...later, ...recent];
  }
}
