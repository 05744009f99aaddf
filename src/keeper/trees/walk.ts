import { constants } from "node:os";
import { HoldfastError } from "../../api/errors.ts";
import { protocolError, Reader, Writer } from "../wire.ts";
import { readFailure } from "./failures.ts";
import type { Link } from "./link.ts";
import type { TreeEntry, WalkOptions } from "./model.ts";
import { plainPath, shownPath } from "./paths.ts";
import { ENTRY_TYPES, Event, isPortableXattr, Request, WalkFlag, ZEROS } from "./protocol.ts";

const ANY_DEPTH = 2 ** 32 - 1;
// The inode and two times, which no number holds exactly.
const WIDE_BYTES = 3 * 8;
const NOTHING = Buffer.alloc(0);

let lastChannel = 0;

function readEntry(reader: Reader): [entry: TreeEntry, refusal: number] {
  const path = reader.ownBlob();
  const type = ENTRY_TYPES[reader.u8()] ?? "other";
  const refusal = reader.u32();
  const [mode, uid, gid] = [reader.u32(), reader.u32(), reader.u32()];
  const [size, links, device, wide] = [reader.u64(), reader.u32(), reader.u64(), reader.blob()];
  if (wide.length < WIDE_BYTES) throw protocolError("a frame that is too short");
  const entry: TreeEntry = {
    path,
    type,
    opaque: false,
    mode,
    uid,
    gid,
    size,
    mtimeNs: wide.readBigInt64LE(8),
    ctimeNs: wide.readBigInt64LE(16),
    device,
    inode: wide.readBigUInt64LE(0),
    links,
    target: reader.ownBlob(),
    xattrs: [],
  };
  for (let name = reader.ownBlob(); name.length > 0; name = reader.ownBlob()) {
    const value = reader.ownBlob();
    if (isPortableXattr(name)) entry.xattrs.push({ name, value });
    else if (type === "folder" && `${name}=${value}` === "user.overlay.opaque=y") entry.opaque = true;
  }
  if (entry.xattrs.length > 1) entry.xattrs.sort((a, b) => a.name.compare(b.name));
  return [entry, refusal];
}

/** One walk's events, with the next batch asked for ahead. */
class Events {
  readonly #link: Link;
  readonly #channel = ++lastChannel % 2 ** 32;
  #ahead: Promise<Reader>;
  reader = new Reader([NOTHING]);
  /** What is still to come of the last file. */
  owedBytes = 0;

  constructor(link: Link, request: Writer) {
    this.#link = link;
    this.#ahead = link.ask(request.frame(this.#channel, Request.walk));
  }

  async refill(): Promise<void> {
    this.reader = await this.#ahead;
    this.#ahead = this.#link.ask(new Writer().frame(this.#channel, Request.more));
  }

  /** The next event's kind. The reader is not done. */
  next(): number {
    const event = this.reader.u8();
    if (event !== Event.failed) return event;
    const errno = this.reader.u32();
    throw readFailure(this.reader.blob(), errno);
  }

  /** Bytes, or a count of zeros. */
  async nextPiece(): Promise<Buffer | number> {
    if (this.reader.done) await this.refill();
    const event = this.next();
    if (event !== Event.data && event !== Event.zeros) throw protocolError("a file that is too short");
    const piece = event === Event.data ? this.reader.blob() : this.reader.u64();
    this.owedBytes -= typeof piece === "number" ? piece : piece.length;
    if (this.owedBytes < 0) throw protocolError("a file that is too long");
    return piece;
  }

  drop(): void {
    if (!this.#link.isOpen) return;
    this.#link.send(new Writer().frame(this.#channel, Request.drop));
    this.#link.flush();
  }
}

/** Unless its start is `needed`, a walk from one that is not there has no entries. */
export async function* walkFrom(link: Link, options: WalkOptions, needed: boolean): AsyncGenerator<TreeEntry, void> {
  const { path = "", follow, contents, depth = ANY_DEPTH, onUnreadable } = options;
  const flags = (follow ? WalkFlag.follow : 0) | (contents ? WalkFlag.contents : 0);
  const events = new Events(link, new Writer().u8(flags).u32(Math.min(depth, ANY_DEPTH)).blob(plainPath(path)));
  let current: TreeEntry | undefined;

  async function* contentsOf(entry: TreeEntry): AsyncGenerator<Buffer, void> {
    while (current === entry && events.owedBytes > 0) {
      const piece = await events.nextPiece();
      if (typeof piece !== "number") yield piece;
      else for (let left = piece; left > 0; left -= ZEROS.length) yield ZEROS.subarray(0, left);
    }
    if (current === entry) return;
    throw new HoldfastError("closed", `The walk has gone past ${shownPath(entry.path)}. Read each file in its turn.`);
  }

  try {
    for (let begun = false; ; begun = true) {
      while (events.owedBytes > 0) await events.nextPiece();
      if (events.reader.done) await events.refill();
      if (events.next() === Event.end) {
        if (begun || !needed) return;
        throw readFailure(plainPath(path), constants.errno.ENOENT);
      }
      const [entry, refusal] = readEntry(events.reader);
      if (refusal !== 0) {
        if (!onUnreadable) throw readFailure(entry.path, refusal);
        entry.size = 0;
        onUnreadable(entry);
      }
      if (contents && entry.type === "file") {
        events.owedBytes = entry.size;
        entry.contents = contentsOf(entry);
      }
      current = entry;
      yield entry;
      current = undefined;
    }
  } finally {
    current = undefined;
    events.drop();
  }
}
