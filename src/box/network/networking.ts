// All that is loaded only when a box uses the network. See load.ts.

export { stringify as toYaml } from "yaml";
export { publish } from "../../egress/ports.ts";
export { explain } from "../../policy/explain.ts";
export { describeFinding } from "../../policy/read/findings.ts";
export { Rules } from "../../policy/rules.ts";
export { suggestPolicy } from "../../policy/suggest.ts";
export { planChange, withNetwork } from "./resolve.ts";
export { superviseHome } from "./shared.ts";
export { loadPolicy, readPolicyFile } from "./sources.ts";
export { installTrust } from "./trust.ts";
export { supervise } from "./ward.ts";
