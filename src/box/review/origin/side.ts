// The compared folder as one box has it. Calls on one side must not overlap.
import type { Entry, FileSession } from "../../../keeper/files/session.ts";
import { FileFlag } from "../../../keeper/protocol.ts";
import { errorCode } from "../../../support/failures.ts";
import { bytesOf } from "../names.ts";
import type { Pace } from "../pace.ts";
import { type Spool, type Version, versionOf } from "../versions.ts";
import { type Budget, checkReach } from "./limits.ts";

export type Listing = Map<string, Entry>;

export interface Means {
  budget: Budget;
  spool: Spool;
  pace: Pace;
}

/** A running box may delete a file at any moment. */
export function nullIfGone(error: unknown): null {
  if (errorCode(error) === "not_found") return null;
  throw error;
}

export class Side {
  readonly #session: FileSession;
  readonly #top: string;
  readonly #means: Means;

  /** `top` is absolute, with a character for each byte. */
  constructor(session: FileSession, top: string, means: Means) {
    this.#session = session;
    this.#top = top;
    this.#means = means;
  }

  /** With its last slash, the top is reached even if it is a link. */
  #at(path: string) {
    checkReach(this.#top, path);
    return { path: bytesOf(`${this.#top}/${path}`), flags: FileFlag.noFollow };
  }

  async list(folder: string): Promise<Listing> {
    const { budget } = this.#means;
    const entries = (await this.#session.list(this.#at(folder)).catch(nullIfGone)) ?? [];
    const nameBytes = entries.reduce((sum, { name, target }) => sum + name.length + target.length, 0);
    budget.spend("entries", entries.length, folder || ".");
    budget.spend("nameBytes", nameBytes, folder || ".");
    return new Map(entries.map((entry) => [entry.name.toString("latin1"), entry]));
  }

  /** With a character for each byte. Git passes over a file of settings that it cannot read, so that is empty. */
  async settings(path: string, maxBytes: number): Promise<string> {
    let text = "";
    try {
      for await (const chunk of this.#session.read({ ...this.#at(path), maxBytes })) text += chunk.toString("latin1");
    } catch (error) {
      if (!["not_found", "permission_denied", "io"].includes(errorCode(error) ?? "")) throw error;
    }
    this.#means.budget.spend("readBytes", text.length, path);
    return text;
  }

  /** A copy, with only the modes that git knows. Null if the file has gone since it was listed. */
  async take(path: string, entry: Entry): Promise<Version | null> {
    const { budget, spool, pace } = this.#means;
    if (entry.type === "directory")
      return versionOf({ type: "directory", mode: 0, size: 0, mtime: 0n }, () => [], pace);
    if (entry.type === "symlink") {
      // The entry's own bytes would keep the whole listing in memory.
      const target = Buffer.from(entry.target);
      return versionOf({ type: "symlink", mode: 0o777, size: target.length, mtime: 0n }, () => [target], pace);
    }
    budget.spend("readBytes", entry.size, path);
    const chunks = this.#session.read({ ...this.#at(path), maxBytes: entry.size });
    let size = 0;
    const counted = async function* () {
      for await (const chunk of chunks) {
        size += chunk.length;
        yield chunk;
      }
    };
    const read = await spool.add(entry.size, counted()).catch(nullIfGone);
    return read && versionOf({ type: "file", mode: entry.mode & 0o100 ? 0o755 : 0o644, size, mtime: 0n }, read, pace);
  }
}
