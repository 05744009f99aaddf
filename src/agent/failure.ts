import type { AgentEndReason, AgentErrorCategory } from "../api/agent.ts";

/** What ends a run before its work is done. */
export class RunFailure extends Error {
  override readonly name: string = "RunFailure";
  readonly reason: AgentEndReason;
  readonly category: AgentErrorCategory;

  constructor(reason: AgentEndReason, category: AgentErrorCategory, message: string) {
    super(message);
    this.reason = reason;
    this.category = category;
  }
}
