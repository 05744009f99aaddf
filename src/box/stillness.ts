// Keeps a box's files from changing while they are read.
import { HoldfastError } from "../api/errors.ts";
import type { Freeze } from "../keeper/connection.ts";
import { within } from "../support/async.ts";
import { quoted } from "../support/text.ts";
import type { FilesLease } from "./backend.ts";
import { unknownError } from "./describe.ts";
import { nullIfEnding } from "./lookout.ts";

// Each try again is for a box that began to stop just then.
const MAX_TRIES = 10;
// A keeper gives up after 20 s, and says so. A guest's may say nothing.
const FREEZE_PATIENCE_MS = 60_000;

export interface Standstill {
  /** Whether one of its processes has a file mapped for writing, and so can change that without changing its times. */
  mapsFiles: boolean;
}

/**
 * Runs `work` while one box is frozen, or, if it is not up, while it cannot start. The box's execs and file calls wait
 * meanwhile, so `work` must make none. If the box did not stay still, this throws once `work` is over.
 */
export type Stillness = <T>(work: (standstill: Standstill) => Promise<T>) => Promise<T>;

/** Null if that keeper is on its way out. */
async function freeze(name: string, { route }: FilesLease): Promise<Freeze | null> {
  const keeper = await route.connect();
  if (!keeper) return null;
  const frozen = await within(FREEZE_PATIENCE_MS, keeper.freeze().catch(nullIfEnding));
  if (frozen === undefined) {
    keeper.close(); // which ends any freeze that comes late
    throw unknownError(name, "Its keeper does not answer.");
  }
  return frozen && { ...frozen, thaw: async () => !!(await within(FREEZE_PATIENCE_MS, frozen.thaw())) };
}

/** A helper is frozen too, since this client's own file calls share it. */
export function stillnessOver(name: string, leaseFiles: () => Promise<FilesLease>): Stillness {
  const disturbed = (cause?: unknown) =>
    new HoldfastError(
      "unavailable",
      `Box ${quoted(name)} was stopped or restarted, or would not stay still, while its files were being read. Try again.`,
      { cause },
    );
  return async (work) => {
    for (let tries = 0; tries < MAX_TRIES; tries++) {
      const lease = await leaseFiles();
      try {
        const frozen = await freeze(name, lease);
        if (!frozen) continue;
        const [outcome] = await Promise.allSettled([(async () => work({ mapsFiles: frozen.mapsFiles }))()]);
        const failure = outcome.status === "rejected" ? outcome.reason : undefined;
        if (!(await frozen.thaw())) throw disturbed(failure);
        if (outcome.status === "rejected") throw failure;
        return outcome.value;
      } finally {
        await lease.release();
      }
    }
    throw disturbed();
  };
}
