// All that is loaded only when a box has a policy or uses the network. See load.ts.
export { planChange, withNetwork } from "./resolve.ts";
export { trustWords } from "./trust.ts";

// A start needs neither of these, nor the modules of Node's that they load.
export const supervising = (): Promise<typeof import("./supervising.ts")> => import("./supervising.ts");
export const policyTools = (): Promise<typeof import("./policy-tools.ts")> => import("./policy-tools.ts");
