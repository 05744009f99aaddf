// What makes a box with a policy ready to start, and changes that policy.
export { resolvePreset } from "../network/presets.ts";
export { planChange, withNetwork } from "../network/resolve.ts";
export { whyLocked } from "../network/sealed.ts";
export { loadPolicy, loadProvider } from "../network/sources.ts";
export { trustWords } from "../network/trust.ts";
