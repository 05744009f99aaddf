import { HoldfastError } from "../../api/errors.ts";
import type { FileInfo, Process } from "../../api/types.ts";
import { errnoError } from "../../support/failures.ts";
import { quoted, randomId } from "../../support/text.ts";
import type { Command } from "../messages.ts";
import { KeeperProcess, type Route } from "../process.ts";
import { FILE_DEFAULT_MODE, FILE_UNCHANGED_ID, FileFlag, FileFrame, HandleFrame, Pacing } from "../protocol.ts";
import { type Frame, FrameDecoder, protocolError, Reader, Writer } from "../wire.ts";

const CHUNK_BYTES = 128 * 1024;
const ACCESS_AND_LINKS_BYTES = 8 + 4;
// The worker reads 64 KiB of them at a time, and the smallest is 16 bytes.
const MAX_CHANGES = 4096;
// It tells 8 KiB of them, and no name is shorter than "user.".
const MAX_LABELS = 2048;
const MAX_ENTRIES = 1_000_000;
const MAX_NAME_BYTES = 1024;
const MAX_LISTING_BYTES = 256 * 1024 * 1024;

/** Names are bytes, since Linux does not promise that they are UTF-8. */
export interface Entry extends Omit<FileInfo, "name" | "target"> {
  name: Buffer;
  target: Buffer;
  /** The ctime, which no program can set. An older keeper does not give it. */
  changedMs?: number | undefined;
  /** If they were asked for. */
  labels?: [key: string, value: string][];
}

/** As inotify tells it. `name` is empty for the watched folder itself. */
export interface Change {
  watch: number;
  mask: number;
  name: Buffer;
}

export interface FileRequest {
  path: string | Buffer;
  /** A rename's new path, or a link's target. */
  other?: string | Buffer;
  flags?: number;
  mode?: number;
  mtimeMs?: number;
  owner?: { uid: number; gid: number };
  /** Where a read stops, and a listing fails. */
  maxBytes?: number;
  /** Labels are the extended attributes whose names start so. Entries then come with theirs. */
  labelPrefix?: string;
  /** What replaces the file's. */
  labels?: Readonly<Record<string, string>>;
}

const { change: own, locate, space, label, watch, nextChanges } = HandleFrame;
const OPERATIONS = { ...FileFrame, own, locate, space, label, watch, nextChanges };
const UNCHANGED = { uid: FILE_UNCHANGED_ID, gid: FILE_UNCHANGED_ID };

type Operation = Exclude<keyof typeof OPERATIONS, "data" | "result">;

const VERBS: Record<Operation, string> = {
  stat: "look at",
  list: "list",
  read: "read",
  write: "write",
  mkdir: "make the folder",
  remove: "remove",
  rename: "rename",
  symlink: "make the link",
  setAttributes: "set the mode of",
  own: "set the owner of",
  locate: "find",
  space: "measure",
  label: "set the metadata of",
  watch: "watch",
  nextChanges: "watch",
};

export function typeOfMode(mode: number): FileInfo["type"] {
  const types: Record<number, FileInfo["type"]> = { 4: "directory", 8: "file", 10: "symlink" };
  return types[(mode >> 12) & 0xf] ?? "other";
}

function readEntry(parts: Buffer[], hasLabels: boolean): Entry {
  const reader = new Reader(parts);
  const name = reader.ownBlob();
  const mode = reader.u32();
  const [uid, gid, size, mtimeMs] = [reader.u32(), reader.u32(), reader.u64(), reader.u64()];
  const target = reader.ownBlob();
  const changedMs = reader.done ? undefined : reader.u64();
  if (hasLabels) reader.raw(ACCESS_AND_LINKS_BYTES);
  const labels: [string, string][] = [];
  while (hasLabels && !reader.done) {
    if (labels.push([reader.text(), reader.text()]) > MAX_LABELS) throw protocolError("too many labels for one file");
  }
  return { name, type: typeOfMode(mode), mode: mode & 0o7777, uid, gid, size, mtimeMs, target, changedMs, labels };
}

/** `command` is the file worker's. `where` is for errors, such as "in the box". */
export function openFiles(route: Route, command: Command, where?: string): FileSession {
  return new FileSession(new KeeperProcess(route, { id: randomId(), pacing: Pacing.paced, command }), where);
}

/** A conversation with one file worker in a box, one request at a time. */
export class FileSession {
  readonly #worker: Process;
  readonly #where: string;
  readonly #frames: AsyncIterator<Frame, undefined>;

  constructor(worker: Process, where = "in the box") {
    this.#where = where;
    this.#worker = worker;
    this.#frames = (async function* () {
      const decoder = new FrameDecoder();
      for await (const chunk of worker.stdout) yield* decoder.decode(chunk);
      return undefined;
    })();
  }

  /** Ends the worker, even in the middle of a request. */
  close(): void {
    this.#worker.detach();
  }

  /** For the requests that have no answer but their result. */
  async call(operation: Operation, request: FileRequest): Promise<void> {
    for await (const _ of this.#exchange(operation, request)) throw protocolError("data that was not asked for");
  }

  async stat(request: FileRequest): Promise<Entry> {
    const [entry] = await this.#entries("stat", request);
    if (!entry) throw protocolError("no answer about a file");
    return entry;
  }

  async list(request: FileRequest): Promise<Entry[]> {
    const entries = await this.#entries("list", request);
    for (const { name } of entries) {
      // These names are joined to host paths.
      if (/^\.{0,2}$|[/\0]/.test(name.toString("latin1"))) throw protocolError("a file name that cannot be one");
    }
    return entries.sort((a, b) => Buffer.compare(a.name, b.name));
  }

  /** With no link left in it. */
  async realPath(path: string | Buffer): Promise<string> {
    return Buffer.concat(await this.#only("locate", { path })).toString();
  }

  /** Of the filesystem that holds it. */
  async space(path: string): Promise<{ totalBytes: number; freeBytes: number }> {
    const reader = new Reader(await this.#only("space", { path }));
    const [blockBytes, total, free] = [reader.u64(), reader.u64(), reader.u64()];
    return { totalBytes: total * blockBytes, freeBytes: free * blockBytes };
  }

  /** Begins to note a folder's changes, and resolves to the number that they will have. */
  async watch(request: FileRequest): Promise<number> {
    return new Reader(await this.#only("watch", request)).u32();
  }

  /** Waits for at least one. `path` is for errors. */
  async nextChanges(path: string): Promise<Change[]> {
    const changes: Change[] = [];
    for await (const parts of this.#exchange("nextChanges", { path })) {
      const reader = new Reader(parts);
      const change = { watch: reader.u32(), mask: reader.u32(), name: reader.blob() };
      if (changes.push(change) > MAX_CHANGES || change.name.length > MAX_NAME_BYTES)
        throw protocolError("more changes than it could have read");
    }
    return changes;
  }

  /** If it is not, this may have to read all of it. */
  async isEmpty(path: string): Promise<boolean> {
    let isEmpty = true;
    for await (const _ of this.#exchange("list", { path })) isEmpty = false;
    return isEmpty;
  }

  async *read(request: FileRequest): AsyncGenerator<Buffer> {
    let left = request.maxBytes ?? Number.POSITIVE_INFINITY;
    for await (const parts of this.#exchange("read", request)) {
      for (const part of parts) {
        left -= part.length;
        if (left < 0) throw protocolError("more of a file than was asked for");
        yield part;
      }
    }
  }

  async write(
    request: FileRequest,
    content: AsyncIterable<string | Uint8Array> | Iterable<string | Uint8Array>,
  ): Promise<void> {
    const result = this.call("write", request);
    let failed = false;
    result.catch(() => {
      failed = true;
    });
    for await (const piece of content) {
      const bytes = typeof piece === "string" ? Buffer.from(piece) : piece;
      for (let start = 0; start < bytes.length && !failed; start += CHUNK_BYTES) {
        await this.#send(FileFrame.data, new Writer().raw(bytes.subarray(start, start + CHUNK_BYTES)));
      }
      if (failed) break;
    }
    await this.#send(FileFrame.data, new Writer());
    await result;
  }

  /** A failure to send shows when the answer is read. */
  #send(type: number, payload: Writer): Promise<unknown> {
    return new Promise((resolve) => this.#worker.stdin.write(payload.frame(0, type), resolve));
  }

  async #only(operation: Operation, request: FileRequest): Promise<Buffer[]> {
    let answer: Buffer[] | undefined;
    for await (const parts of this.#exchange(operation, request)) {
      if (answer) throw protocolError("data that was not asked for");
      answer = parts;
    }
    if (!answer) throw protocolError("no answer about a file");
    return answer;
  }

  async #entries(operation: Operation, request: FileRequest): Promise<Entry[]> {
    const entries: Entry[] = [];
    let bytes = 0;
    for await (const parts of this.#exchange(operation, request)) {
      entries.push(readEntry(parts, request.labelPrefix !== undefined));
      for (const part of parts) bytes += part.length;
      if (entries.length > MAX_ENTRIES || bytes > (request.maxBytes ?? MAX_LISTING_BYTES)) {
        throw new HoldfastError(
          "limit_exceeded",
          `${quoted(request.path.toString())} has too many entries to list. Run \`find\` or \`tar\` in the box instead.`,
        );
      }
    }
    return entries;
  }

  async *#exchange(operation: Operation, request: FileRequest): AsyncGenerator<Buffer[]> {
    const { labelPrefix, labels = {}, owner = UNCHANGED } = request;
    const payload = new Writer()
      .blob(request.path)
      .blob(request.other ?? labelPrefix ?? "")
      .u32((request.flags ?? 0) | (labelPrefix === undefined ? 0 : FileFlag.labels))
      .u32(request.mode ?? FILE_DEFAULT_MODE)
      .u64(Math.max(0, Math.floor(request.mtimeMs ?? 0)))
      .u64(request.maxBytes ?? Number.MAX_SAFE_INTEGER);
    if (OPERATIONS[operation] >= HandleFrame.open) payload.u32(0).u64(0).u64(0).u32(owner.uid).u32(owner.gid);
    for (const [key, value] of Object.entries(labels)) payload.blob(key).blob(value);
    void this.#send(OPERATIONS[operation], payload);

    const action = () => `${VERBS[operation]} ${quoted(request.path.toString())} ${this.#where}`;
    for (;;) {
      const { value: frame } = await this.#frames.next();
      if (!frame) {
        throw new HoldfastError("unavailable", `Cannot ${action()}: the box stopped, or ended the call. Try again.`);
      }
      if (frame.type === FileFrame.result) {
        const errno = new Reader(frame.parts).u32();
        if (errno !== 0) throw errnoError(action(), errno);
        return;
      }
      yield frame.parts;
    }
  }
}
