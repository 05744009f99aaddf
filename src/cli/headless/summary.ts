// --json: one summary, at the end.
import type { AgentEvent, AgentResult } from "../../api/agent.ts";
import { printJson } from "../report.ts";
import { type Display, type Launched, remarkOn } from "./display.ts";
import { usageFields } from "./stream-json.ts";

// It is all held until the end, and has to fit in one string. The transcript has the rest.
const MAX_KEPT_CHARACTERS = 64 * 1024 * 1024;

export class SummaryDisplay implements Display {
  readonly #launched: Launched;
  readonly #tools: object[] = [];
  readonly #outcomes: object[] = [];
  #output = "";
  #room = MAX_KEPT_CHARACTERS;

  constructor(launched: Launched) {
    this.#launched = launched;
  }

  show(event: AgentEvent): void {
    remarkOn(event);
    if (event.type === "text") this.#output += event.text;
    if (event.type === "retry") this.#output = this.#output.slice(0, this.#output.length - event.discardedCharacters);
    if (event.type !== "tool_result") return;
    const { name, error, output, denial } = event;
    this.#room -= output.length;
    this.#tools.push({ name, success: !error, output: this.#room >= 0 ? output : "[See the transcript]" });
    if (denial)
      this.#outcomes.push({ kind: "sandbox_denied", outcome: "approval_required", tool_name: name, reason: denial });
  }

  end({ status, reason, error, usage, stopReason, sessionId, box }: AgentResult): void {
    const { provider, model, prompt, hasTools } = this.#launched;
    const [output, message] = [this.#output, error?.message ?? null];
    if (!hasTools) {
      const told = { output, stop_reason: stopReason, usage: usageFields(usage), error: message };
      printJson({ mode: "one-shot", provider, model, success: !error, ...told });
      return;
    }
    printJson({
      mode: "agent",
      provider,
      model,
      prompt,
      output,
      tools: this.#tools,
      outcomes: this.#outcomes,
      status,
      termination_reason: reason,
      error_category: error?.category ?? null,
      error: message,
      usage: usageFields(usage),
      session_id: sessionId,
      box: box ?? undefined,
    });
  }
}
