// CodeWhale's stream of events. The order of the fields is part of its format.
import { createHash } from "node:crypto";
import type { AgentEvent, AgentResult, TokenUsage, ToolResult } from "../../api/agent.ts";
import { jsonText, printLine } from "../report.ts";
import { type Display, type Launched, remarkOn } from "./display.ts";

/** These are calls that ran to some end. Any other error may have come before the tool did anything. */
const RAN: ToolResult["error"][] = [null, "tool_reported_failure"];

export function printEvent(type: string, fields: object = {}): void {
  printLine(jsonText({ type, ...fields, schema_version: 1, schema: "codewhale.exec-stream" }));
}

function cacheFields({ inputTokens, cacheReadTokens, cacheWriteTokens }: TokenUsage): object {
  return {
    prompt_cache_hit_tokens: cacheReadTokens,
    prompt_cache_miss_tokens: cacheReadTokens && Math.max(0, inputTokens - cacheReadTokens),
    prompt_cache_write_tokens: cacheWriteTokens,
  };
}

export function usageFields(usage: TokenUsage): object {
  const { inputTokens, outputTokens, reasoningTokens } = usage;
  return {
    input_tokens: inputTokens,
    output_tokens: outputTokens,
    reasoning_tokens: reasoningTokens,
    ...cacheFields(usage),
  };
}

function printResult({ id, name, output, error, denial, exitCode, startedAt, durationMs, ...rest }: ToolResult): void {
  printEvent("tool_result", {
    id,
    name,
    output,
    status: error ? "error" : "success",
    started_at: startedAt,
    completed_at: new Date(Date.parse(startedAt) + durationMs).toISOString(),
    duration_ms: durationMs,
    side_effect_status: RAN.includes(error) ? "unknown" : "not_started_or_unknown",
    error_category: error ?? undefined,
    truncated: rest.truncated,
    artifact: rest.artifact,
    result_metadata: exitCode === undefined ? undefined : { exit_code: exitCode },
  });
  if (denial)
    printEvent("sandbox_denied", { tool_id: id, tool_name: name, reason: denial, outcome: "approval_required" });
}

export class StreamDisplay implements Display {
  readonly #launched: Launched;
  #characters = 0;

  constructor(launched: Launched) {
    this.#launched = launched;
  }

  show(event: AgentEvent): void {
    remarkOn(event);
    if (event.type === "text") {
      this.#characters += [...event.text].length;
      printEvent("content", { content: event.text });
    } else if (event.type === "tool_call") {
      printEvent("tool_use", { name: event.name, id: event.id, input: event.input, started_at: event.startedAt });
    } else if (event.type === "turn" && event.usage) {
      printEvent("turn_usage", { turn: event.turn, ...usageFields(event.usage), duration_ms: event.durationMs });
    } else if (event.type === "tool_result") {
      printResult(event);
    } else if (event.type === "retry" && event.discardedCharacters > 0) {
      // Text cannot be taken back, so its reader has to be told.
      printEvent("error", { error: `${event.reason} It begins again.` });
    }
  }

  end(result: AgentResult): void {
    const { status, reason, error, sessionId, usage } = result;
    const { provider, model, prompt, workspace, isAuto, sandbox, command, patchFile } = this.#launched;
    if (error) printEvent("error", { error: error.message });
    if (sessionId) printEvent("session_capture", { content: sessionId });
    const meta = {
      receipt_kind: "terminal",
      provider,
      model,
      route_source: "explicit_or_configured",
      input_tokens: usage.inputTokens,
      output_tokens: usage.outputTokens,
      ...cacheFields(usage),
      reasoning_tokens: usage.reasoningTokens,
      duration_ms: result.durationMs,
      approval_posture: isAuto ? "auto_tools" : "ask",
      sandbox_posture: sandbox ?? "configured_default",
      prompt_sha256: `sha256:${createHash("sha256").update(prompt).digest("hex")}`,
      visible_final_answer_chars: this.#characters,
      session_id: sessionId ?? undefined,
      resume_command: sessionId ? `${command} --resume ${sessionId}` : undefined,
      workspace,
      message_count: result.messageCount,
      status,
      termination_reason: reason,
      error_category: error?.category,
      error: error?.message,
      box: result.box ?? undefined,
      patch_file: result.patch ? patchFile : undefined,
    };
    printEvent("metadata", { meta });
    // So that the last line alone tells a failure from a success.
    printEvent("done", error ? { status, termination_reason: reason, error: error.message } : {});
  }
}
