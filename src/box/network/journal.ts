// A box's network events, as lines of JSON in a file, with the one before it beside it.
import {
  closeSync,
  existsSync,
  fstatSync,
  openSync,
  readFileSync,
  readSync,
  renameSync,
  statSync,
  writeSync,
} from "node:fs";
import type { NetworkEvent } from "../../api/network.ts";
import { explained, unless } from "../../support/failures.ts";

const EVENT_VERSION = 1;
// About 16,000 events. A box can make them as fast as it can connect, so the oldest have to go.
const MAX_FILE_BYTES = 4 * 1024 * 1024;
const MAX_LINE_BYTES = 32 * 1024;
const READ_BYTES = 256 * 1024;
const OLDER_SUFFIX = ".1";

export class JournalWriter {
  readonly #path: string;
  #fd: number | undefined;
  #bytes = 0;

  constructor(path: string) {
    this.#path = path;
  }

  /** It is written at once, so that whoever has seen a verdict's effect can find it. */
  append(event: NetworkEvent): void {
    const line = (some: NetworkEvent) => `${JSON.stringify({ version: EVENT_VERSION, ...some })}\n`;
    const whole = line(event);
    try {
      if (this.#bytes > MAX_FILE_BYTES) this.#rotate();
      this.#fd ??= this.#open();
      this.#bytes += writeSync(this.#fd, whole.length > MAX_LINE_BYTES ? line({ ...event, calls: undefined }) : whole);
    } catch {
      this.close(); // a full disk, or a box that has been removed, must not stop the traffic
    }
  }

  close(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
    [this.#fd, this.#bytes] = [undefined, 0];
  }

  #open(): number {
    const fd = openSync(this.#path, "a", 0o600);
    this.#bytes = fstatSync(fd).size;
    return fd;
  }

  #rotate(): void {
    this.close();
    renameSync(this.#path, this.#path + OLDER_SUFFIX);
  }
}

/** A line that a full disk cut short is passed over, as is one from a newer release. */
function* eventsIn(text: string): Generator<NetworkEvent> {
  for (const line of text.split("\n")) {
    try {
      const { version, ...event } = JSON.parse(line) as NetworkEvent & { version: number };
      if (version === EVENT_VERSION) yield event;
    } catch {}
  }
}

/** Each call of `next` gives what has been written since the last. */
export class JournalReader {
  readonly #path: string;
  #fd: number | undefined;
  #begun = false;
  #partial: Buffer = Buffer.alloc(0);

  constructor(path: string) {
    this.#path = path;
  }

  next(): NetworkEvent[] {
    try {
      const events: NetworkEvent[][] = [];
      if (!this.#begun) events.push([...eventsIn(this.#older())]);
      this.#begun = true;
      const moved =
        this.#fd !== undefined && statSync(this.#path, { throwIfNoEntry: false })?.ino !== fstatSync(this.#fd).ino;
      events.push(this.#rest());
      if (moved) this.close();
      if (this.#fd === undefined && existsSync(this.#path))
        this.#fd = unless(["ENOENT"], () => openSync(this.#path, "r"));
      return [...events, this.#rest()].flat();
    } catch (error) {
      throw explained("read the box's network events", error);
    }
  }

  close(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
    [this.#fd, this.#partial] = [undefined, Buffer.alloc(0)];
  }

  #older(): string {
    const path = this.#path + OLDER_SUFFIX;
    return (existsSync(path) && unless(["ENOENT"], () => readFileSync(path, "utf8"))) || "";
  }

  #rest(): NetworkEvent[] {
    if (this.#fd === undefined) return [];
    const chunks = [this.#partial];
    for (let count = READ_BYTES; count === READ_BYTES; ) {
      const chunk = Buffer.allocUnsafe(READ_BYTES);
      count = readSync(this.#fd, chunk);
      chunks.push(chunk.subarray(0, count));
    }
    const bytes = Buffer.concat(chunks);
    const end = bytes.lastIndexOf("\n") + 1;
    this.#partial = Buffer.from(bytes.subarray(end));
    return end === 0 ? [] : [...eventsIn(bytes.toString("utf8", 0, end - 1))];
  }
}
