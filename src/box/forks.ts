// What a fork is, and how several are made at once.
import { eachUntilFailure, ignore, mapLimited } from "../support/async.ts";
import type { Box } from "./box.ts";
import * as check from "./check.ts";
import { SYSTEM } from "./images/names.ts";
import { BOXES_AT_ONCE } from "./registry.ts";
import { checkSpec } from "./resolve.ts";
import { type BoxSpec, FORK_OPTIONS, type ForkRequest } from "./spec.ts";

const MAX_FORKS = 1000;

export function forkRequests(count: unknown, request: ForkRequest): ForkRequest[] {
  const length = check.wholeNumber(1, MAX_FORKS)(count, "The number of forks");
  const nameOf = (index: number) =>
    request.name && length > 1 ? FORK_OPTIONS.name(`${request.name}-${index + 1}`, "name") : request.name;
  return Array.from({ length }, (_, index) => ({ ...request, name: nameOf(index) }));
}

/** `digest` is of the image that holds the origin's files. */
export function forkSpec(origin: BoxSpec, digest: string, request: ForkRequest): BoxSpec {
  const { image, network, cmd } = origin;
  return checkSpec({
    ...origin,
    image: { name: SYSTEM, entrypoint: [], cmd: [], env: {}, ...image, digest },
    cmd: request.cmd ?? cmd,
    env: { ...origin.env, ...request.env },
    labels: FORK_OPTIONS.labels({ ...origin.labels, ...request.labels }, "labels"),
    detach: request.detach ?? origin.detach,
    autoRemove: request.autoRemove ?? origin.autoRemove,
    // Only one box can have a port of the host.
    network: network && { ...network, ports: [] },
  });
}

/** If one does not start, all are removed. */
export async function startAll(forks: Box[]): Promise<Box[]> {
  try {
    await eachUntilFailure(forks, BOXES_AT_ONCE, (fork) => fork.start());
    return forks;
  } catch (error) {
    await mapLimited(forks, BOXES_AT_ONCE, (fork) => fork.remove({ force: true }).catch(ignore));
    throw error;
  }
}
