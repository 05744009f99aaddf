// Reads a policy, and says all that is wrong with it. Nothing here throws, or touches a file.
import { Report } from "./findings.ts";
import { type Reading, readPolicy } from "./policy.ts";
import { parseYaml } from "./yaml.ts";

export { describeFinding, type Finding } from "./findings.ts";
export { type Reading, readPolicyData } from "./policy.ts";

/** For YAML or JSON. Bytes are UTF-8, or UTF-16 with a byte order mark. */
export function readPolicyText(content: string | Uint8Array): Reading {
  const report = new Report();
  return readPolicy(parseYaml(content, report), report);
}
