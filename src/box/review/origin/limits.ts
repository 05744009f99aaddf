// How much a comparison with the origin takes from its two boxes together. What lies in a skipped folder does not count.
import { HoldfastError } from "../../../api/errors.ts";
import { formatSize } from "../../../support/sizes.ts";
import { shown } from "../names.ts";

// A million on each side, which is twice the largest repositories.
const MAX_ENTRIES = 2_000_000;
// Names and links' targets, which are held in memory.
const MAX_NAME_BYTES = 256 * 1024 ** 2;
// Every file that may have changed is copied to the host's disk.
const MAX_READ_BYTES = 2 * 1024 ** 3;
// Each of these holds its whole path in memory.
const MAX_CHANGES = 100_000;
// Parsed, they take some hundred times as much.
const MAX_RULES_BYTES_IN_ALL = 2 * 1024 ** 2;
const LONGEST_MATCHING_MS = 20_000;
const MAX_DEPTH = 256;
// Linux takes no longer path.
const MAX_PATH_BYTES = 4095;

export const WAY_OUT = "Delete what is not wanted from the box, add it to .gitignore, or compare a smaller folder.";

const BOUNDS = {
  entries: [MAX_ENTRIES, `${MAX_ENTRIES.toLocaleString("en")} files and folders`],
  nameBytes: [MAX_NAME_BYTES, `${formatSize(MAX_NAME_BYTES)} of names`],
  readBytes: [MAX_READ_BYTES, `${formatSize(MAX_READ_BYTES)} of files to read`],
  changes: [MAX_CHANGES, `${MAX_CHANGES.toLocaleString("en")} changes`],
  rulesBytes: [MAX_RULES_BYTES_IN_ALL, `${formatSize(MAX_RULES_BYTES_IN_ALL)} of ignore rules`],
  matchingMs: [LONGEST_MATCHING_MS, `${LONGEST_MATCHING_MS / 1000} s of matching ignore rules`],
} as const;

function exceeded(what: string, path: string): HoldfastError {
  return new HoldfastError("limit_exceeded", `With ${shown(path)}, the comparison has over ${what}. ${WAY_OUT}`);
}

export class Budget {
  readonly #spent = new Map<keyof typeof BOUNDS, number>();

  spend(kind: keyof typeof BOUNDS, amount: number, path: string): void {
    const [most, what] = BOUNDS[kind];
    const spent = (this.#spent.get(kind) ?? 0) + amount;
    this.#spent.set(kind, spent);
    if (spent > most) throw exceeded(what, path);
  }
}

export function checkReach(top: string, path: string): void {
  if (path.split("/").length > MAX_DEPTH) throw exceeded(`${MAX_DEPTH} levels of folders`, path);
  if (top.length + 1 + path.length > MAX_PATH_BYTES) throw exceeded(`${MAX_PATH_BYTES} bytes in one path`, path);
}
