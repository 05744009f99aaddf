// What the `policy` commands use.
export { stringify as toYaml } from "yaml";
export { explain } from "../../policy/explain.ts";
export { describeFinding } from "../../policy/read/findings.ts";
export { Rules } from "../../policy/rules.ts";
export { suggestPolicy } from "../../policy/suggest.ts";
export { loadPolicy, readPolicyFile, readProviderFile, remarksOn } from "../network/sources.ts";
