import { posix } from "node:path";
import { PassThrough, Readable, Writable } from "node:stream";
import { HoldfastError } from "../../api/errors.ts";
import type { Abortable, CopyResult, FileInfo, Files, WriteOptions } from "../../api/types.ts";
import { abortable, begun, ignore } from "../../support/async.ts";
import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { FileFlag } from "../protocol.ts";
import type { Entry, FileSession } from "./session.ts";

const MAX_READ_BYTES = 1024 ** 3;

export interface SessionLease {
  session: FileSession;
  /** Closes the session, and whatever was booted for it. */
  release(): Promise<void>;
}

function describe({ changedMs: _, labels: __, ...entry }: Entry, name: string = entry.name.toString()): FileInfo {
  return { ...entry, name, target: entry.type === "symlink" ? entry.target.toString() : null };
}

function checkPath(path: unknown): string {
  if (typeof path === "string" && path !== "" && !path.includes("\0")) return path;
  throw invalid("A path must be a string that is not empty and has no NUL in it.");
}

export class BoxFiles implements Files {
  readonly #cwd: string;
  readonly #shared: readonly string[];
  readonly #lease: () => Promise<SessionLease>;

  /** `shared` lists the host's folders that the box can write to. */
  constructor(cwd: string, shared: readonly string[], lease: () => Promise<SessionLease>) {
    this.#cwd = cwd;
    this.#shared = shared;
    this.#lease = lease;
  }

  async read(path: string, options: Abortable = {}): Promise<Buffer> {
    const request = { path: this.#resolve(path), maxBytes: MAX_READ_BYTES + 1 };
    const tooLarge = () =>
      new HoldfastError("limit_exceeded", `${quoted(path)} is over 1 GiB. Use createReadStream or download.`);
    return this.#use(options, async (session) => {
      const chunks: Buffer[] = [];
      let length = 0;
      for await (const chunk of session.read(request)) {
        chunks.push(chunk);
        length += chunk.length;
      }
      if (length > MAX_READ_BYTES) throw tooLarge();
      return Buffer.concat(chunks);
    });
  }

  async write(path: string, data: Parameters<Files["write"]>[1], options: WriteOptions = {}): Promise<void> {
    const { mode, append } = options;
    const whole = typeof data === "string" || data instanceof Uint8Array;
    if (!whole && typeof data?.[Symbol.asyncIterator] !== "function") {
      throw invalid("The data to write must be a string, a Uint8Array or a stream.");
    }
    if (mode !== undefined && !(Number.isInteger(mode) && mode >= 0 && mode <= 0o1777)) {
      throw invalid("mode must be permission bits such as 0o644, without setuid or setgid.");
    }
    const request = { path: this.#resolve(path), mode, flags: FileFlag.recursive | (append ? FileFlag.append : 0) };
    if (whole) return this.#use(options, (session) => session.write(request, [data]));

    options.signal?.throwIfAborted();
    // Before the lease, so that an idle source does not hold the box.
    const beginning = begun(data);
    try {
      const content = await abortable(beginning, options.signal);
      await this.#use(options, (session) => session.write(request, content));
    } finally {
      beginning.then((content) => content.return?.()).catch(ignore);
    }
  }

  createReadStream(path: string, options: Abortable = {}): Readable {
    const request = { path: this.#resolve(path) };
    let leasing: Promise<SessionLease> | undefined;
    let chunks: AsyncIterator<Buffer, undefined> | undefined;
    // Opened at the first read, so that a box can still be booted to take the bytes.
    const next = async () => {
      leasing ??= this.#lease();
      chunks ??= (await leasing).session.read(request);
      return chunks.next();
    };
    const release = async () => (await leasing?.catch(ignore))?.release();
    return new Readable({
      signal: options.signal,
      read() {
        next().then(
          ({ value }) => this.push(value ?? null),
          (error: Error) => this.destroy(error),
        );
      },
      destroy: (error, done) => void release().then(() => done(error), done),
    });
  }

  createWriteStream(path: string, options: WriteOptions = {}): Writable {
    const content = new PassThrough().on("error", ignore);
    const written = this.write(path, content.iterator({ destroyOnReturn: false }), options);
    const stream = new Writable({
      write: (bytes: Buffer, _encoding, done) => void content.write(bytes, done),
      final(done) {
        content.end();
        written.then(() => done(), ignore);
      },
      destroy(error, done) {
        content.destroy();
        done(error);
      },
    });
    written.catch((error: Error) => stream.destroy(error));
    return stream;
  }

  async list(path: string, options: Abortable = {}): Promise<FileInfo[]> {
    const request = { path: this.#resolve(path) };
    const entries = await this.#use(options, (session) => session.list(request));
    return entries.map((entry) => describe(entry));
  }

  async stat(path: string, options: Abortable & { follow?: boolean } = {}): Promise<FileInfo> {
    const request = { path: this.#resolve(path), flags: options.follow ? 0 : FileFlag.noFollow };
    return describe(await this.#use(options, (session) => session.stat(request)), posix.basename(path));
  }

  async mkdir(path: string, options: Abortable & { recursive?: boolean } = {}): Promise<void> {
    const request = { path: this.#resolve(path), flags: options.recursive === false ? 0 : FileFlag.recursive };
    await this.#use(options, (session) => session.call("mkdir", request));
  }

  async remove(path: string, options: Abortable & { recursive?: boolean } = {}): Promise<void> {
    const request = { path: this.#resolve(path), flags: options.recursive ? FileFlag.recursive : 0 };
    await this.#use(options, (session) => session.call("remove", request));
  }

  async rename(from: string, to: string, options: Abortable = {}): Promise<void> {
    const request = { path: this.#resolve(from), other: this.#resolve(to) };
    await this.#use(options, (session) => session.call("rename", request));
  }

  upload(hostPath: string, boxPath: string, options: Abortable = {}): Promise<CopyResult> {
    return this.#copy("upload", hostPath, boxPath, options);
  }

  download(boxPath: string, hostPath: string, options: Abortable = {}): Promise<CopyResult> {
    return this.#copy("download", hostPath, boxPath, options);
  }

  async #copy(way: "upload" | "download", hostPath: string, boxPath: string, options: Abortable): Promise<CopyResult> {
    const ends = { hostPath: checkPath(hostPath), boxPath: this.#resolve(boxPath), shared: this.#shared };
    const copy = (await import("./copy.ts"))[way];
    return this.#use(options, (session) => copy({ session, ...ends }));
  }

  /** Never normalised: what ".." means after a link is for the box's kernel to say. */
  #resolve(path: string): string {
    return checkPath(path).startsWith("/") ? path : `${this.#cwd.replace(/\/$/, "")}/${path}`;
  }

  async #use<T>({ signal }: Abortable, work: (session: FileSession) => Promise<T>): Promise<T> {
    signal?.throwIfAborted();
    const lease = await this.#lease();
    try {
      return await abortable(work(lease.session), signal);
    } finally {
      await lease.release();
    }
  }
}
