// Several forks at once.
import { ignore, mapLimited } from "../support/async.ts";
import type { Box } from "./box.ts";
import * as check from "./check.ts";
import { BOXES_AT_ONCE } from "./registry.ts";
import { FORK_OPTIONS, type ForkRequest } from "./spec.ts";

const MAX_FORKS = 1000;

export function forkRequests(count: unknown, request: ForkRequest): ForkRequest[] {
  const length = check.wholeNumber(1, MAX_FORKS)(count, "The number of forks");
  const nameOf = (index: number) =>
    request.name && length > 1 ? FORK_OPTIONS.name(`${request.name}-${index + 1}`, "name") : request.name;
  return Array.from({ length }, (_, index) => ({ ...request, name: nameOf(index) }));
}

/** If one does not start, all are removed. */
export async function startAll(forks: Box[]): Promise<Box[]> {
  const failures: unknown[] = [];
  await mapLimited(forks, BOXES_AT_ONCE, async (fork) => {
    if (failures.length === 0) await fork.start().catch((error) => failures.push(error));
  });
  if (failures.length === 0) return forks;
  await mapLimited(forks, BOXES_AT_ONCE, (fork) => fork.remove({ force: true }).catch(ignore));
  throw failures[0];
}
