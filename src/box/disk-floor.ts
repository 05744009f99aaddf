// A disk that is quite full harms running boxes and all else on the machine, so nothing new is begun on one that nearly is.
import { statfsSync } from "node:fs";
import { HoldfastError } from "../api/errors.ts";
import { explained, invalid } from "../support/failures.ts";
import { formatSize, parseSize } from "../support/sizes.ts";
import { quoted } from "../support/text.ts";

const FLOOR_BYTES = 256 * 1024 * 1024;
// A first box needs some hundreds, for the system image.
const FLOOR_INODES = 2048;
// On a small filesystem, each floor is this share of it instead.
const LARGEST_SHARE = 0.05;

function chosenFloor(): number | undefined {
  const text = process.env.HOLDFAST_DISK_FLOOR?.trim();
  if (!text) return undefined;
  const bytes = text === "0" ? 0 : parseSize(text);
  if (bytes !== undefined) return bytes;
  throw invalid(`HOLDFAST_DISK_FLOOR must be 0 or a size with a unit, such as 2g, and ${quoted(text)} is neither.`);
}

/** A filesystem that does not count blocks, or inodes, says that it has none at all. */
function shortage(home: string, chosen: number | undefined): string | undefined {
  const { bsize, blocks, bavail, files, ffree } = statfsSync(home);
  const floor = chosen ?? Math.min(FLOOR_BYTES, blocks * bsize * LARGEST_SHARE);
  if (blocks > 0 && bavail * bsize < floor) {
    return `has ${formatSize(bavail * bsize)} free, which is below the floor of ${formatSize(Math.round(floor))}`;
  }
  return ffree < Math.min(FLOOR_INODES, files * LARGEST_SHARE) ? `has only ${ffree} inodes free` : undefined;
}

/** `action` completes "Cannot …". */
export function checkFreeDisk(home: string, action: string): void {
  const chosen = chosenFloor();
  let problem: string | undefined;
  try {
    problem = chosen === 0 ? undefined : shortage(home, chosen);
  } catch (error) {
    throw explained(action, error);
  }
  if (!problem) return;
  throw new HoldfastError(
    "limit_exceeded",
    `Cannot ${action}: the disk of ${quoted(home)} ${problem}. Get space back with \`holdfast rm\`, ` +
      "`holdfast volume rm` or `holdfast prune`. HOLDFAST_DISK_FLOOR sets the floor, and 0 turns it off.",
  );
}
