// The profiles that need no file.
import type { PolicyEndpoint } from "../../api/policy.ts";
import { ANY_PROGRAM } from "../model.ts";

function api(host: string, settings: PolicyEndpoint = { access: "read-write" }): PolicyEndpoint {
  return { host, port: 443, protocol: "rest", enforcement: "enforce", ...settings };
}

function profile(id: string, name: string, variables: string[], endpoints: PolicyEndpoint[]): [string, unknown] {
  const credentials = [{ name: "api_key", env_vars: variables, required: true }];
  return [id, { id, display_name: name, credentials, endpoints, binaries: [ANY_PROGRAM] }];
}

const READ_ONLY: PolicyEndpoint = { access: "read-only" };
// Git fetches with a POST.
const FETCH_ONLY: PolicyEndpoint = {
  rules: [
    { allow: { method: "GET", path: "/**" } },
    { allow: { method: "OPTIONS", path: "/**" } },
    { allow: { method: "POST", path: "/**/git-upload-pack" } },
  ],
};

const PROFILES = [
  profile("anthropic", "Anthropic", ["ANTHROPIC_API_KEY"], [api("api.anthropic.com")]),
  profile("claude-code", "Claude Code", ["ANTHROPIC_API_KEY", "CLAUDE_API_KEY"], [api("api.anthropic.com")]),
  profile(
    "copilot",
    "GitHub Copilot",
    ["COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN"],
    [api("api.githubcopilot.com"), api("api.*.githubcopilot.com"), api("copilot-proxy.githubusercontent.com")],
  ),
  profile("deepinfra", "DeepInfra", ["DEEPINFRA_API_KEY"], [api("api.deepinfra.com")]),
  profile("gemini", "Gemini", ["GEMINI_API_KEY", "GOOGLE_API_KEY"], [api("generativelanguage.googleapis.com")]),
  profile(
    "github",
    "GitHub",
    ["GITHUB_TOKEN", "GH_TOKEN"],
    [
      api("api.github.com", READ_ONLY),
      api("api.github.com", { ...READ_ONLY, protocol: "graphql", path: "/graphql" }),
      api("github.com", FETCH_ONLY),
    ],
  ),
  profile("mistral", "Mistral", ["MISTRAL_API_KEY"], [api("api.mistral.ai")]),
  profile("nvidia", "NVIDIA", ["NVIDIA_API_KEY"], [api("integrate.api.nvidia.com")]),
  profile("openai", "OpenAI", ["OPENAI_API_KEY"], [api("api.openai.com")]),
  profile("openrouter", "OpenRouter", ["OPENROUTER_API_KEY"], [api("openrouter.ai")]),
];

/** By id, as data for `readProviderData`. It has no prototype, so any name can be looked up. */
export const BUILT_IN_PROVIDERS: Record<string, unknown> = Object.setPrototypeOf(Object.fromEntries(PROFILES), null);
