// The providers that need no table in the config.

export interface Vendor {
  url: string;
  api?: "anthropic";
  /** Its key's usual variable. That is sent to the host of `url` alone. */
  keyVariable?: string;
}

export const VENDORS: ReadonlyMap<string, Vendor> = new Map<string, Vendor>([
  ["openai", { url: "https://api.openai.com/v1", keyVariable: "OPENAI_API_KEY" }],
  ["anthropic", { url: "https://api.anthropic.com/v1", api: "anthropic", keyVariable: "ANTHROPIC_API_KEY" }],
  ["deepseek", { url: "https://api.deepseek.com/v1", keyVariable: "DEEPSEEK_API_KEY" }],
  ["openrouter", { url: "https://openrouter.ai/api/v1", keyVariable: "OPENROUTER_API_KEY" }],
  ["moonshot", { url: "https://api.moonshot.ai/v1", keyVariable: "MOONSHOT_API_KEY" }],
  ["ollama", { url: "http://localhost:11434/v1" }],
  ["vllm", { url: "http://localhost:8000/v1" }],
  ["sglang", { url: "http://localhost:30000/v1" }],
]);
