import type { LimitsInfo } from "../../api/limits.ts";
import * as check from "../check.ts";

export const NO_LIMITS: LimitsInfo = { memory: null, cpus: null, pids: null, disk: null };

export function limits(value: unknown): LimitsInfo {
  const shape = { memory: check.notYet, cpus: check.notYet, pids: check.notYet, disk: check.size(8 * 1024 * 1024) };
  return { ...NO_LIMITS, ...check.checkOptions(value, shape) };
}
