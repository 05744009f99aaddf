// What the real folder held when the box was created. The top of it is listed there and then, and the rest in the
// background. What that finds counts only where its ctime, or its folder's, shows it to be older than the box.
import { spawn } from "node:child_process";
import { closeSync, mkdirSync, openSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { withLock } from "../../../keeper/lock.ts";
import type { FindKeeper } from "../../../keeper/program.ts";
import { PACKAGE_ROOT } from "../../../package-root.ts";
import { ignore } from "../../../support/async.ts";
import { unless } from "../../../support/failures.ts";
import { RecentMap } from "../../../support/recent-map.ts";
import { joined, parentOf } from "../names.ts";
import { anchorOf, RealFolder } from "../real-folder.ts";
import {
  ifReadable,
  type Listed,
  type Lookup,
  listedIn,
  namesIn,
  type Row,
  readListing,
  rowOf,
  writeListing,
} from "./listing.ts";
import { takeStamp } from "./stamp.ts";
import { damaged, readStored, writeStored } from "./stored.ts";

// About as long as starting the background process takes, which a folder this small is spared.
const LISTED_AT_ONCE = 1000;
const FOLDERS_KEPT = 4096;
const LISTER_FD = 3;

interface Top {
  /** In ns. */
  stamp: string;
  rows: Row[];
}

export type Before = Listed | "absent" | "unknown";

/** The shallowest folders first, since most changes are made in those. */
function listTop(folder: RealFolder): { rows: Row[]; whole: boolean } {
  const [paths, rows]: [string[], Row[]] = [[""], []];
  let [whole, room] = [true, LISTED_AT_ONCE];
  for (const path of paths) {
    const item = ifReadable(() => folder.stat(path));
    const names = item?.type === "directory" ? namesIn(folder, path, room) : [];
    rows.push(rowOf(path, item, names !== undefined));
    paths.push(...(names ?? []).map((name) => joined(path, name)));
    // One large folder should not use up the room of its neighbours.
    room = names ? room - names.length : room >> 1;
    whole &&= names !== undefined;
  }
  return { rows, whole };
}

/** `state` is the folder to keep it in. */
export async function beginBaseline(folder: RealFolder, state: string, keeper: FindKeeper): Promise<void> {
  mkdirSync(state, { recursive: true, mode: 0o700 });
  const stamp = await takeStamp(folder, state);
  const { rows, whole } = listTop(folder);
  writeStored(`${state}/top.json`, { stamp: `${stamp}`, rows } satisfies Top);
  if (whole) return;
  const words = ["--", `${PACKAGE_ROOT}/entry/lister.cjs`, folder.source, await keeper()];
  const fd = openSync(`${state}/listing`, "a+", 0o600);
  try {
    // If it fails, the first apply does its work.
    spawn(process.execPath, words, { cwd: "/", env: {}, detached: true, stdio: ["ignore", "ignore", "ignore", fd] })
      .on("error", ignore)
      .unref();
  } finally {
    closeSync(fd);
  }
}

/** Waits for whoever is writing the list, and writes it if nobody has. */
function finishListing(folder: RealFolder, fd: number, keeper: FindKeeper, signal?: AbortSignal): Promise<void> {
  return withLock({ keeper, path: anchorOf(fd), mode: "exclusive", signal }, async () => {
    if (!readListing(fd)) for (const _ of writeListing(folder, fd)) await setImmediate(undefined, { signal });
  });
}

/** The background process. */
export function listInBackground(source: string, keeper: string): Promise<void> {
  return finishListing(new RealFolder(source), LISTER_FD, async () => keeper);
}

export class Baseline {
  readonly #folder: RealFolder;
  readonly #stamp: bigint;
  readonly #top: Map<string, Row>;
  readonly #listing: number | undefined;
  readonly #folders = new RecentMap<string, Before>(FOLDERS_KEPT);
  #lookup: Lookup | undefined;

  constructor(folder: RealFolder, state: string) {
    const top = readStored<Top>(`${state}/top.json`, { stamp: /^\d+$/, rows: [Array.isArray] });
    if (!top) throw damaged(`${state}/top.json`);
    this.#folder = folder;
    this.#stamp = BigInt(top.stamp);
    this.#top = new Map(top.rows.map((row) => [row[0], row]));
    const whole = top.rows.every((row) => row.length === 1 || row[7]);
    this.#listing = whole ? undefined : unless(["ENOENT"], () => openSync(`${state}/listing`, "a+", 0o600));
  }

  /** Needed before the folder is written to, since a list that is made after that can vouch for less. */
  async finish(keeper: FindKeeper, signal: AbortSignal | undefined): Promise<void> {
    if (this.#listing === undefined || readListing(this.#listing)) return;
    await finishListing(this.#folder, this.#listing, keeper, signal);
  }

  /** Until the list is whole, the folder itself tells all that the list would if it were made now. */
  #later(path: string): ReturnType<Lookup> {
    const live: Lookup = (each) => {
      const item = this.#folder.stat(each);
      return item ? { ...item, entered: true } : undefined;
    };
    this.#lookup ??= (this.#listing !== undefined && readListing(this.#listing)) || live;
    return this.#lookup(path);
  }

  /** What was at the path. */
  at(path: string): Before {
    const row = this.#top.get(path);
    if (row || path === "") return listedIn(row ?? [path]);
    const above = parentOf(path);
    const parent = this.#folders.get(above) ?? this.at(above);
    this.#folders.set(above, parent);
    if (typeof parent === "string") return parent;
    if (parent.type !== "directory" || (parent.entered && this.#top.has(above))) return "absent";

    const [item, holder] = [this.#later(path), this.#later(above)];
    if (item === "unknown" || typeof holder !== "object" || !holder.entered || holder.inode !== parent.inode) {
      return "unknown";
    }
    const sameNames = holder.ctime < this.#stamp;
    if (!item) return sameNames ? "absent" : "unknown";
    return item.ctime < this.#stamp || (sameNames && item.type === "directory") ? item : "unknown";
  }

  close(): void {
    if (this.#listing !== undefined) closeSync(this.#listing);
  }
}
