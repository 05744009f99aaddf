// What makes a box with a policy ready to start, and changes that policy.
export { planChange, withNetwork } from "../resolve.ts";
export { whyLocked } from "../sealed.ts";
export { trustWords } from "../trust.ts";
