export { type ErrorCode, HoldfastError, type RunResult } from "./api/errors.ts";
export type * from "./api/network.ts";
export type * from "./api/policy.ts";
export type * from "./api/types.ts";
export type { Box } from "./box/box.ts";
export { Runtime } from "./box/runtime.ts";
