// How a run is shown, in any of the formats.
import type { AgentEvent, AgentResult } from "../../api/agent.ts";
import { printable } from "../../support/text.ts";
import { noticeKeptChanges } from "../aftermath.ts";
import { notice, warn } from "../report.ts";

/** What is known of a run before it begins. None of it holds the key. */
export interface Launched {
  provider: string;
  model: string;
  prompt: string;
  workspace: string;
  hasTools: boolean;
  isAuto: boolean;
  /** As the flag gave it. */
  sandbox: string | undefined;
  patchFile: string | undefined;
  /** Why a box of its own would be left at the end. */
  keepsBox: "review" | "image" | undefined;
  /** The words that go before `--resume ID`. */
  command: string;
}

export interface Display {
  show(event: AgentEvent): void;
  end(result: AgentResult): void;
}

export function grouped(count: number): string {
  return String(count).replace(/\B(?=(\d{3})+$)/g, ",");
}

export function formatDuration(ms: number): string {
  if (ms < 60_000) return ms < 1000 ? `${ms} ms` : `${(ms / 1000).toFixed(1)} s`;
  return `${Math.floor(ms / 60_000)} min ${Math.floor(ms / 1000) % 60} s`;
}

/** What goes to stderr, whatever the format. */
export function remarkOn(event: AgentEvent): void {
  if (event.type === "warning") warn(event.message);
  // A run that is killed has no last event to give it in.
  if (event.type === "session") notice(`session ${event.id}`);
  if (event.type === "retry") {
    notice(
      printable(`${event.reason}${event.delayMs > 0 ? ` Trying again in ${formatDuration(event.delayMs)}.` : ""}`),
    );
  }
  if (event.type === "compaction") {
    notice(
      `Compacted the conversation, from about ${grouped(event.tokensBefore)} tokens to ${grouped(event.tokensAfter)}.`,
    );
  }
}

/** Where the work is, if it is not in the workspace. */
export function remarkOnLeavings({ box, patch }: AgentResult, { patchFile, keepsBox }: Launched): void {
  if (patch && patchFile) {
    notice(
      printable(patch.length > 0 ? `The patch is in ${patchFile}.` : `Nothing has changed, so ${patchFile} is empty.`),
    );
  }
  if (box && keepsBox === "review") noticeKeptChanges(box);
  if (box && keepsBox === "image") {
    notice(`The work is in the box ${box}. \`holdfast cp\` fetches files from it, and \`holdfast rm\` removes it.`);
  }
}
