// A list of all that is in a folder, in which one path is found without reading the rest. It is lines of JSON: pages of
// rows in the order of a walk, then an index of the pages, and last the index's offset, which marks the list as whole.

import { fstatSync, fsyncSync, ftruncateSync, writeFileSync } from "node:fs";
import { HoldfastError } from "../../../api/errors.ts";
import { parseJson } from "../../../support/json.ts";
import { RecentMap } from "../../../support/recent-map.ts";
import { fits } from "../../../support/stored.ts";
import { byWalk, isDotGit, joined } from "../names.ts";
import { chunksOf, type RealFolder, type RealItem } from "../real-folder.ts";

const ROWS_A_PAGE = 256;
const PAGES_KEPT = 64;
// A folder that does not fit is left unlisted, as is one that cannot be read.
const MAX_ROWS = 10_000_000;
const MAX_NAMES = 1_000_000;
const MAX_PATH_BYTES = 4096;
const END = /^end (\d{15})\n$/;
const END_BYTES = 20;

export interface Listed extends Omit<RealItem, "links"> {
  /** For a folder: whether what is in it is listed too. */
  entered: boolean;
}

/** With no more than a path, it stands for a name that went while it was being listed. */
export type Row =
  | [path: string]
  | [path: string, RealItem["type"], mode: number, size: number, inode: string, ctime: string, mtime: string, boolean];

type Index = [firstPath: string, offset: number, length: number][];

export function rowOf(path: string, item: RealItem | null | undefined, entered: boolean): Row {
  if (!item) return [path];
  return [path, item.type, item.mode, item.size, `${item.inode}`, `${item.ctime}`, `${item.mtime}`, entered];
}

export function listedIn(row: Row): Listed | "unknown" {
  if (row.length === 1) return "unknown";
  const [, type, mode, size, inode, ctime, mtime, entered] = row;
  return { type, mode, size, inode: BigInt(inode), ctime: BigInt(ctime), mtime: BigInt(mtime), entered };
}

/** Undefined for what cannot be looked at. */
export function ifReadable<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch (error) {
    if (error instanceof HoldfastError) return undefined;
    throw error;
  }
}

/** Undefined if there are more than `most`, or they cannot be read. */
export function namesIn(folder: RealFolder, path: string, most: number): string[] | undefined {
  const names = path.length < MAX_PATH_BYTES ? ifReadable(() => folder.names(path, most)) : undefined;
  return names && names.length <= most ? names.filter((name) => !isDotGit(name)) : undefined;
}

function* rowsOf(folder: RealFolder): Generator<Row> {
  const waiting = [""];
  for (let path = waiting.pop(), count = 0; path !== undefined; path = waiting.pop(), count++) {
    const look = folder.stat.bind(folder, path);
    const item = ifReadable(look);
    const room = Math.min(MAX_NAMES, MAX_ROWS - count - waiting.length);
    const names = item?.type === "directory" ? namesIn(folder, path, room) : undefined;
    // A folder's ctime vouches for its names only if it is read after them.
    yield names ? rowOf(path, ifReadable(look), true) : rowOf(path, item, false);
    for (const name of names?.reverse() ?? []) waiting.push(joined(path, name));
  }
}

/** `fd` appends. It gives up once the file is deleted. Whoever runs this lets others have a turn at each step. */
export function* writeListing(folder: RealFolder, fd: number): Generator<void> {
  const index: Index = [];
  let [page, offset]: [Row[], number] = [[], 0];
  const writePage = () => {
    const line = Buffer.from(`${JSON.stringify(page)}\n`);
    writeFileSync(fd, line);
    index.push([page[0]?.[0] ?? "", offset, line.length]);
    [page, offset] = [[], offset + line.length];
  };
  ftruncateSync(fd);
  for (const row of rowsOf(folder)) {
    if (page.length === ROWS_A_PAGE) {
      writePage();
      if (fstatSync(fd).nlink === 0) return;
      yield;
    }
    page.push(row);
  }
  writePage();
  writeFileSync(fd, `${JSON.stringify(index)}\n`);
  fsyncSync(fd);
  writeFileSync(fd, `end ${String(offset).padStart(15, "0")}\n`);
}

function textAt(fd: number, offset: number, length: number): string {
  return Buffer.concat([...chunksOf(fd, offset, length)]).toString();
}

export type Lookup = (path: string) => Listed | "unknown" | undefined;

/** Null if the list is not whole. */
export function readListing(fd: number): Lookup | null {
  const end = Math.max(0, fstatSync(fd).size - END_BYTES);
  const start = END.exec(textAt(fd, end, END_BYTES))?.[1];
  if (start === undefined) return null;
  const index = parseJson(textAt(fd, Number(start), Math.max(0, end - Number(start)))) as Index;
  if (!fits(index, [Array.isArray])) return null;
  const pages = new RecentMap<number, Map<string, Row>>(PAGES_KEPT);
  return (path) => {
    let [low, high] = [0, index.length];
    while (high - low > 1) {
      const middle = (low + high) >>> 1;
      if (byWalk(index[middle]?.[0] ?? "", path) <= 0) low = middle;
      else high = middle;
    }
    const [, offset = 0, length = 0] = index[low] ?? [];
    let page = pages.get(low);
    if (!page) {
      const rows = parseJson(textAt(fd, offset, length)) as Row[];
      if (!fits(rows, [Array.isArray])) return "unknown";
      page = new Map(rows.map((row) => [row[0], row]));
    }
    const row = pages.set(low, page).get(low)?.get(path);
    return row && listedIn(row);
  };
}
