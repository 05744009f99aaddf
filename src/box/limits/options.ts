import { cpus as processors } from "node:os";
import type { LimitsInfo } from "../../api/limits.ts";
import { invalid } from "../../support/failures.ts";
import { formatSize } from "../../support/sizes.ts";
import * as check from "../check.ts";

export const NO_LIMITS: LimitsInfo = { memory: null, cpus: null, pids: null, disk: null };

// With less, even a shell is killed as it starts.
const LEAST_MEMORY_BYTES = 4 * 1024 ** 2;
const MOST_MEMORY_BYTES = 64 * 1024 ** 4;
// The kernel gives out no less than 1 ms in each 100.
const LEAST_CPUS = 0.01;
const MOST_CPUS = 8192;
// A quarter of all the ids that Linux has for processes.
const MOST_PIDS = 2 ** 20;

function memory(value: unknown, name: string): number {
  const bytes = check.size(LEAST_MEMORY_BYTES)(value, name);
  if (bytes <= MOST_MEMORY_BYTES) return bytes;
  throw invalid(`${name} must be at most ${formatSize(MOST_MEMORY_BYTES)}. For no limit, leave it out.`);
}

function cpus(value: unknown, name: string): number {
  if (typeof value === "number" && value >= LEAST_CPUS && value <= MOST_CPUS) return value;
  throw invalid(`${name} must be a number from ${LEAST_CPUS} to as many as the machine has.`);
}

/** For a box that is to run here. A client, or a cluster's gateway, may have fewer than the box's own machine. */
export function checkProcessors({ cpus: wanted }: LimitsInfo): void {
  const most = (wanted !== null && processors().length) || MOST_CPUS;
  if ((wanted ?? 0) > most)
    throw invalid(`cpus must be a number from ${LEAST_CPUS} to ${most}, which is how many this machine has.`);
}

export function limits(value: unknown): LimitsInfo {
  const shape = { memory, cpus, pids: check.wholeNumber(1, MOST_PIDS), disk: check.size(8 * 1024 * 1024) };
  return { ...NO_LIMITS, ...check.checkOptions(value, shape) };
}
