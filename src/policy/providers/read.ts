// Reads a provider's profile: a named set of credentials, and the endpoints that get them.
import { Report } from "../read/findings.ts";
import { parseYaml } from "../read/yaml.ts";
import { type ProviderReading, readProvider } from "./profile.ts";

export { BUILT_IN_PROVIDERS } from "./built-in.ts";
export { type Provider, type ProviderReading, readProviderData } from "./profile.ts";

/** For YAML or JSON, as a policy is read. */
export function readProviderText(content: string | Uint8Array): ProviderReading {
  const report = new Report();
  return readProvider(parseYaml(content, report), report);
}
