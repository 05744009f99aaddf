import type { LanguageModelV3 } from "@ai-sdk/provider";
import { extractReasoningMiddleware, wrapLanguageModel } from "ai";

/** Takes the text between <think> tags for reasoning, which is never shown. */
export function withInlineReasoning(model: LanguageModelV3): LanguageModelV3 {
  return wrapLanguageModel({ model, middleware: extractReasoningMiddleware({ tagName: "think" }) });
}
