// Runs the calls of one reply.
import type { ToolErrorCategory, ToolResult } from "../../api/agent.ts";
import { abortable, mapLimited } from "../../support/async.ts";
import { errorCode, errorMessage } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { RunFailure } from "../failure.ts";
import type { ToolCall } from "../messages.ts";
import { bashTool } from "./bash.ts";
import { EDIT } from "./edit.ts";
import { LIST } from "./list.ts";
import { isCalled, type Permissions } from "./permissions.ts";
import { READ } from "./read.ts";
import { SEARCH } from "./search.ts";
import { badInput, Denial, type Outcome, type Tool, type ToolContext, ToolError } from "./tool.ts";
import { WRITE } from "./write.ts";

const CALLS_AT_ONCE = 16;
// After an interrupt, for a command to be killed and a file to be written whole. Then the call is left behind.
const LAST_WORDS_MS = 2000;

export type Surroundings = Omit<ToolContext, "approveWrite">;

function categoryOf(error: unknown): ToolErrorCategory {
  if (error instanceof ToolError) return error.category;
  return errorCode(error) === "permission_denied" ? "permission_denied" : "execution_failed";
}

/** Aborts a while after the signal does. */
function lagging(signal: AbortSignal): { signal: AbortSignal; release(): void } {
  const later = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  const onAbort = () => {
    timer = setTimeout(() => later.abort(), LAST_WORDS_MS);
  };
  signal.addEventListener("abort", onAbort);
  const release = () => {
    clearTimeout(timer);
    signal.removeEventListener("abort", onAbort);
  };
  return { signal: later.signal, release };
}

export class Toolbox {
  readonly offered: Tool[];
  readonly #all: Tool[];
  readonly #permissions: Permissions;
  readonly #fail: (failure: RunFailure) => void;

  /** `fail` hears of what no later call could get past, and is to abort the calls' signal. */
  constructor(more: readonly Tool[], permissions: Permissions, fail: (failure: RunFailure) => void) {
    this.#all = [bashTool(), READ, WRITE, EDIT, SEARCH, LIST, ...more];
    this.#permissions = permissions;
    this.#fail = fail;
    this.offered = this.#all.filter((tool) => !permissions.objectionTo(tool));
  }

  /** Calls run side by side, but none overtakes a write, nor a write it. Each gets a result, even after an abort. */
  async run(calls: readonly ToolCall[], around: Surroundings, onResult: (result: ToolResult, index: number) => void) {
    const batches: [number, ToolCall][][] = [[]];
    for (const entry of calls.entries()) {
      if (this.#find(entry[1].name)?.effect === "writes") batches.push([entry], []);
      else batches.at(-1)?.push(entry);
    }
    for (const batch of batches) {
      await mapLimited(batch, CALLS_AT_ONCE, async ([index, call]) => onResult(await this.#call(call, around), index));
    }
  }

  #find(name: string): Tool | undefined {
    return this.#all.find((tool) => tool.name === name) ?? this.#all.find((tool) => isCalled(tool, name));
  }

  async #call(call: ToolCall, around: Surroundings): Promise<ToolResult> {
    const startedAt = new Date();
    const { signal, mask, place } = around;
    const patience = lagging(signal);
    const outcome = await abortable(this.#attempt(call, around), patience.signal).catch((error): Outcome => {
      if (error instanceof RunFailure) this.#fail(error);
      if (signal.aborted) return { error: "cancelled", output: "The run was stopped before this call had ended." };
      // The model gave most paths from the working folder.
      const output = errorMessage(error).replaceAll(`"${place.folder}/`, '"');
      return { error: categoryOf(error), output, ...(error instanceof Denial && { denial: output }) };
    });
    patience.release();
    const times = { startedAt: startedAt.toISOString(), durationMs: Date.now() - startedAt.getTime() };
    return mask.data({ id: call.id, name: call.name, error: null, ...outcome, ...times });
  }

  async #attempt({ name, input, flaw }: ToolCall, around: Surroundings): Promise<Outcome> {
    around.signal.throwIfAborted();
    const tool = this.#find(name);
    if (!tool) {
      const names = this.offered.map((each) => each.name).join(", ") || "none";
      throw new ToolError("not_available", `There is no tool ${quoted(name)}. The tools are: ${names}.`);
    }
    const objection = this.#permissions.objectionTo(tool) ?? (flaw && badInput(flaw));
    if (objection) throw objection;
    return tool.run(input, { ...around, approveWrite: this.#permissions.approveWrite });
  }
}
