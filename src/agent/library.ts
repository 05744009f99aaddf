import type { AgentOptions, AgentResult } from "../api/agent.ts";
import { loadAgent } from "./bundles/load.ts";

/**
 * Runs the headless coding agent on one task. The loop and the key stay in this process, and the tools run in a box.
 * It throws only if the options are wrong, or the session cannot be resumed: how the run ended is in the result.
 *
 * ```js
 * const endpoint = { url: "https://api.openai.com/v1", model: "gpt-5", key: process.env.OPENAI_API_KEY };
 * const { status, answer } = await runAgent({ endpoint, prompt: "Make the tests pass" });
 * ```
 */
export async function runAgent(options: AgentOptions): Promise<AgentResult> {
  return (await loadAgent()).runAgent(options);
}
