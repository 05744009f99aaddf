// A run as a person follows it: the answer on stdout, and on stderr a line for each call and a summary.

import type { AgentEvent, AgentResult, ToolResult } from "../../api/agent.ts";
import { textOf } from "../../support/json.ts";
import { printable } from "../../support/text.ts";
import { notice, print, reportFailure, standard } from "../report.ts";
import { type Display, formatDuration, grouped, type Launched, remarkOn } from "./display.ts";

const COLUMNS_IN_A_LOG = 160;
// Quicker calls are not worth a figure.
const SLOW_MS = 1000;
const ERASE_LINE = "\r\x1b[K";
const [RED, GREEN, DIM] = [31, 32, 2];
const HEADINGS = { completed: "Done in", failed: "Failed after", interrupted: "Interrupted after" };

function subjectOf(name: string, input: Record<string, unknown>): string {
  const { command, pattern, path, glob } = input;
  const plain = [command, pattern, path, glob].map(textOf).filter(Boolean).join(" ");
  return `${name} ${name.startsWith("mcp_") ? JSON.stringify(input) : plain}`;
}

function problemOf({ error, exitCode, output }: ToolResult): string {
  if (error === "tool_reported_failure" && exitCode) return `exit ${exitCode}`;
  return error === "timeout" || error === "cancelled" ? error : error ? output : "";
}

function shortened(text: string, columns: number): string {
  const line = printable(
    text
      .slice(0, columns * 8)
      .replace(/\s+/g, " ")
      .trim(),
  );
  return line.length > columns ? `${line.slice(0, columns - 1).toWellFormed()}…` : line;
}

function counted(count: number, thing: string): string {
  return `${grouped(count)} ${thing}${count === 1 ? "" : "s"}`;
}

export class TextDisplay implements Display {
  readonly #launched: Launched;
  readonly #stderr = standard("stderr");
  readonly #isLive = this.#stderr.isTTY && process.env.TERM !== "dumb";
  /** The calls that are under way, by their ids. */
  readonly #subjects = new Map<string, string>();
  #isInLine = false;
  #showsPending = false;

  constructor(launched: Launched) {
    this.#launched = launched;
  }

  show(event: AgentEvent): void {
    if (this.#showsPending) this.#stderr.write(ERASE_LINE);
    this.#showsPending = false;
    if (event.type === "text") this.#say(event.text);
    else this.#endLine();
    remarkOn(event);
    if (event.type === "tool_call") this.#subjects.set(event.id, subjectOf(event.name, event.input));
    if (event.type === "tool_result") this.#showResult(event);

    const [pending] = this.#subjects.values();
    if (!pending || !this.#isLive) return;
    this.#stderr.write(this.#coloured(DIM, `  … ${shortened(pending, this.#columns - 5)}`));
    this.#showsPending = true;
  }

  end(result: AgentResult): void {
    const { status, error, durationMs, turns, toolCalls, usage, sessionId } = result;
    const { hasTools } = this.#launched;
    if (this.#showsPending) this.#stderr.write(ERASE_LINE);
    this.#endLine();
    if (error && status === "failed") reportFailure(error.message);
    if (!hasTools && !error && this.#isLive) notice("It had no tools. With --auto it can read, change and run things.");
    if (!sessionId) return;

    const cached = usage.cacheReadTokens ? ` (${grouped(usage.cacheReadTokens)} cached)` : "";
    const tokens = `, ${counted(usage.inputTokens, "token")} in${cached} and ${grouped(usage.outputTokens)} out`;
    const work = `${counted(turns, "turn")}, ${counted(toolCalls, "tool call")}${usage.inputTokens > 0 ? tokens : ""}`;
    notice(`${HEADINGS[status]} ${formatDuration(durationMs)}: ${work}. To go on, add --resume ${sessionId}.`);
  }

  get #columns(): number {
    return this.#stderr.columns || COLUMNS_IN_A_LOG;
  }

  /** A terminal would obey the escape sequences in a model's text. A pipe gets it as it is. */
  #say(text: string): void {
    print(standard("stdout").isTTY ? text.replace(/[^\n\t]+/g, (run) => printable(run.replaceAll("\r", ""))) : text);
    this.#isInLine = !text.endsWith("\n");
  }

  #endLine(): void {
    if (this.#isInLine) print("\n");
    this.#isInLine = false;
  }

  #showResult(result: ToolResult): void {
    const { id, name, error, durationMs } = result;
    const notes = [problemOf(result), durationMs >= SLOW_MS && formatDuration(durationMs)].filter(Boolean).join(", ");
    const whole = shortened(this.#subjects.get(id) ?? name, this.#columns);
    const note =
      notes && ` (${shortened(notes, Math.max(Math.floor(this.#columns / 2), this.#columns - whole.length - 8))})`;
    const subject = shortened(whole, Math.max(20, this.#columns - note.length - 5));
    this.#subjects.delete(id);
    this.#stderr.write(
      `  ${error ? this.#coloured(RED, "✗") : this.#coloured(GREEN, "✓")} ${subject}${this.#coloured(DIM, note)}\n`,
    );
  }

  #coloured(code: number, text: string): string {
    return this.#isLive && text && !process.env.NO_COLOR ? `\x1b[${code}m${text}\x1b[0m` : text;
  }
}
