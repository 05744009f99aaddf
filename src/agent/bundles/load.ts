// As in box/bundles. A run loads one provider, and the MCP client only if it has a server.

export function loadAgent(): Promise<typeof import("./agent.ts")> {
  return import("./agent.ts");
}

export function loadOpenAi(): Promise<typeof import("./openai.ts")> {
  return import("./openai.ts");
}

export function loadAnthropic(): Promise<typeof import("./anthropic.ts")> {
  return import("./anthropic.ts");
}

export function loadInlineReasoning(): Promise<typeof import("./inline-reasoning.ts")> {
  return import("./inline-reasoning.ts");
}

export function loadMcp(): Promise<typeof import("./mcp.ts")> {
  return import("./mcp.ts");
}
