// Asks the model, runs its calls, and asks again until it has none.
import type { AgentEvent, AgentResult, TokenUsage, ToolResult } from "../api/agent.ts";
import { Context, estimateTokens } from "./context.ts";
import { RunFailure } from "./failure.ts";
import type { SecretMask } from "./mask.ts";
import type { AssistantMessage, Message } from "./messages.ts";
import type { Question } from "./model/dialect.ts";
import { ModelFailure } from "./model/failures.ts";
import type { Model, Reply } from "./model/model.ts";
import type { Plan } from "./plan.ts";
import type { Session } from "./sessions/session.ts";
import type { Toolbox } from "./tools/toolbox.ts";
import type { Workplace } from "./workplace/workplace.ts";

const CONTEXT_WINDOWS = { openai: 128_000, anthropic: 200_000 };
// Each more than halves the conversation.
const MAX_OVERFLOWS_IN_A_ROW = 4;
// A model that still has not finished is repeating itself.
const MAX_CUT_REPLIES_IN_A_ROW = 5;
const CUT_NOTICE = "Your reply reached its length limit. Go on from where it stopped.";
const EMPTY_NOTICE = "Your reply was empty. Go on with the task, or say that it is done.";

export type Tally = Pick<AgentResult, "answer" | "stopReason" | "usage" | "turns" | "toolCalls">;

export interface Means {
  plan: Plan;
  model: Model;
  mask: SecretMask;
  signal: AbortSignal;
  emit(event: AgentEvent): void;
  /** Resolves once the listener has caught up. */
  drained(): Promise<void>;
}

export interface Job {
  session: Session;
  place: Workplace;
  toolbox: Toolbox;
  system: string;
}

export class Loop {
  readonly tally: Tally = {
    answer: "",
    stopReason: null,
    usage: { inputTokens: 0, outputTokens: 0 },
    turns: 0,
    toolCalls: 0,
  };
  readonly #means: Means;
  /** Unlike `usage`, this counts an estimate wherever the server reported nothing. */
  #tokensSpent = 0;
  #hasOverflowed = false;

  constructor(means: Means) {
    this.#means = means;
  }

  /** One question, with no tools. */
  async answer(prompt: string): Promise<void> {
    const { plan, mask, emit } = this.#means;
    const messages: Message[] = [{ role: "user", text: prompt }];
    const system = mask.data(plan.appendSystemPrompt);
    const reply = await this.#ask({ system, messages, tools: [], streams: false }, estimateTokens(messages));
    this.#takeAnswer(reply, false);
    if (reply.ending === "length") emit({ type: "warning", message: "The answer stops at the model's length limit." });
  }

  /** Resolves when the model has finished. Whatever else ends the run is thrown. */
  async work(job: Job): Promise<void> {
    const { plan, emit } = this.#means;
    const { session, toolbox, system } = job;
    const { api = "openai", contextWindow = CONTEXT_WINDOWS[api] } = plan.endpoint;
    const context = new Context(contextWindow, [system, toolbox.offered]);
    let [cutReplies, wasEmpty] = [0, false];
    for (;;) {
      const reply = await this.#askWithin(context, job);
      const { message, ending } = reply;
      const isEmpty = message.calls.length === 0 && message.text.trim() === "";
      this.#takeAnswer(reply, cutReplies > 0);
      cutReplies = ending === "length" && message.calls.length === 0 ? cutReplies + 1 : 0;

      if (message.calls.length > 0) {
        await this.#runCalls(message, context, job);
      } else if (cutReplies >= MAX_CUT_REPLIES_IN_A_ROW) {
        const advice = "Raise --max-output-tokens, or ask for less.";
        throw new RunFailure(
          "unresolved",
          "budget",
          `${cutReplies} replies in a row reached the length limit. ${advice}`,
        );
      } else if (cutReplies > 0 || (isEmpty && !wasEmpty)) {
        session.add({ role: "user", text: cutReplies > 0 ? CUT_NOTICE : EMPTY_NOTICE, origin: "notice" });
      } else if (isEmpty && this.tally.toolCalls === 0 && !this.tally.answer) {
        throw new RunFailure(
          "unresolved",
          "parse",
          "The model gave only empty replies. Check the model and its server.",
        );
      } else {
        if (isEmpty) emit({ type: "warning", message: "The model ended with an empty reply." });
        return;
      }
      wasEmpty = isEmpty;
    }
  }

  #takeAnswer({ message, stopReason, ending }: Reply, continues: boolean): void {
    this.tally.stopReason = stopReason;
    if (message.text.trim()) this.tally.answer = (continues ? this.tally.answer : "") + message.text;
    if (ending !== "filtered" || message.calls.length > 0) return;
    throw new RunFailure(
      "model_error",
      "invalid_input",
      `The server withheld the reply (${stopReason}). Reword the task.`,
    );
  }

  async #askWithin(context: Context, { session, toolbox, system }: Job): Promise<Reply> {
    if (context.isFull(session.messages)) await this.#compact(context, session);
    for (let overflows = 1; ; overflows++) {
      const messages = [...session.messages];
      try {
        const question = { system, messages, tools: toolbox.offered, streams: true };
        const reply = await this.#ask(question, context.tokensIn(messages), session);
        if (reply.usage?.inputTokens) context.calibrate(messages, reply.usage.inputTokens);
        if (reply.stopReason === "model_context_window_exceeded") context.overflowed(session.messages);
        return reply;
      } catch (error) {
        if (!isOverflow(error) || overflows > MAX_OVERFLOWS_IN_A_ROW) throw error;
        // A gateway's hiccup must not cramp the rest of the run.
        if (!error.isGuess || this.#hasOverflowed) context.overflowed(messages);
        this.#hasOverflowed = true;
        if (!(await this.#compact(context, session))) throw error;
      }
    }
  }

  async #compact(context: Context, session: Session): Promise<boolean> {
    const summarise = async (text: string) => {
      const messages: Message[] = [{ role: "user", text }];
      const asking = this.#ask({ system: "", messages, tools: [], streams: true }, estimateTokens(messages), "aside");
      return asking.then(
        ({ message }) => message.text,
        (error) => (isOverflow(error) ? "" : Promise.reject(error)),
      );
    };
    const tokensBefore = context.tokensIn(session.messages);
    const compacted = await context.compact(session.messages, summarise);
    if (!compacted) return false;
    session.replace(compacted);
    this.#means.emit({ type: "compaction", tokensBefore, tokensAfter: context.tokensIn(compacted) });
    return true;
  }

  /** One call of the model. The reply goes into the session, if one is given. Nothing is shown of an aside. */
  async #ask(question: Question, estimatedTokens: number, audience?: Session | "aside"): Promise<Reply> {
    const { model, signal, emit, drained } = this.#means;
    await drained();
    this.#checkBudget();
    const startedAt = Date.now();
    const reply = await model.ask(question, signal, audience === "aside");
    const { message, usage } = reply;
    this.tally.turns++;
    this.#count(usage, estimatedTokens + estimateTokens([message]));
    // Servers refuse a history that has an empty reply in it.
    if (typeof audience === "object" && (message.calls.length > 0 || message.text.trim())) {
      audience.add(message);
      for (const { id, name, input } of message.calls) {
        emit({ type: "tool_call", id, name, input, startedAt: new Date().toISOString() });
      }
    }
    emit({ type: "turn", turn: this.tally.turns, usage, durationMs: Date.now() - startedAt });
    return reply;
  }

  #count(usage: TokenUsage | null, estimate: number): void {
    const total = this.tally.usage;
    for (const [name, count] of Object.entries(usage ?? {}) as [keyof TokenUsage, number][]) {
      total[name] = (total[name] ?? 0) + count;
    }
    this.#tokensSpent += (usage && usage.inputTokens + usage.outputTokens) || estimate;
  }

  #checkBudget(): void {
    const { maxTurns = Number.POSITIVE_INFINITY, maxTotalTokens = Number.POSITIVE_INFINITY } = this.#means.plan;
    const spent = (limit: string) =>
      new RunFailure(
        "budget_exhausted",
        "budget",
        `The run reached its limit of ${limit} with work left. Resume it to go on.`,
      );
    if (this.tally.turns >= maxTurns) throw spent(`${maxTurns} ${maxTurns === 1 ? "turn" : "turns"} (--max-turns)`);
    if (this.#tokensSpent >= maxTotalTokens) throw spent(`${maxTotalTokens} tokens (--max-total-tokens)`);
  }

  /** Results are stored as they come, and told in the order of their calls. */
  async #runCalls({ calls }: AssistantMessage, context: Context, { session, place, toolbox }: Job): Promise<void> {
    const { mask, signal, emit } = this.#means;
    const results: ToolResult[] = [];
    let told = 0;
    await toolbox.run(
      calls,
      { place, mask, signal, maxOutputBytes: context.maxOutputBytes(session.messages) },
      (result, index) => {
        const { id, name, output, error } = result;
        session.add({ role: "tool", id, name, output, isError: error !== null });
        this.tally.toolCalls++;
        results[index] = result;
        for (let next = results[told]; next; next = results[++told]) emit({ type: "tool_result", ...next });
      },
    );
    signal.throwIfAborted();
  }
}

function isOverflow(error: unknown): error is ModelFailure {
  return error instanceof ModelFailure && error.remedy === "compact";
}
