// A home's images: what every slow piece of work on them is given, and the locks that keep such work apart.
import { withLock } from "../../keeper/lock.ts";
import type { FindKeeper } from "../../keeper/program.ts";
import { digestOf } from "../digest.ts";
import { hexOf } from "../model.ts";
import { BlobStore } from "./blobs.ts";
import { Catalog } from "./catalog.ts";

// A fast disk takes some 100 MB in this time, which is within the floor of free space.
const ROOM_CHECK_MS = 100;

export interface StoreSetting {
  home: string;
  keeper: FindKeeper;
  /** Throws if the disk is too full. `action` completes "Cannot …". */
  checkRoom(action: string): void;
}

export class ImageStore {
  readonly home: string;
  readonly keeper: FindKeeper;
  readonly catalog: Catalog;
  readonly blobs: BlobStore;
  readonly #checkRoom: StoreSetting["checkRoom"];

  constructor({ home, keeper, checkRoom }: StoreSetting) {
    this.home = home;
    this.keeper = keeper;
    this.catalog = new Catalog(home);
    this.blobs = new BlobStore(`${this.catalog.folder}/blobs`, keeper);
    this.#checkRoom = checkRoom;
  }

  /** Its locks may be deleted only by whoever has the store alone. */
  get locksFolder(): string {
    return `${this.catalog.folder}/locks`;
  }

  /** Nothing is deleted from the store while `work` runs. */
  using<T>(signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
    return withLock({ keeper: this.keeper, path: `${this.catalog.folder}/lock`, mode: "shared", signal }, work);
  }

  /** Nothing else uses the store while `work` runs. */
  alone<T>(onWait: () => void, work: () => Promise<T>): Promise<T> {
    return withLock({ keeper: this.keeper, path: `${this.catalog.folder}/lock`, mode: "exclusive", onWait }, work);
  }

  /** Within `using`: one process at a time does the `job`, so that the others find it done. */
  inTurn<T>(job: string, signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
    const path = `${this.locksFolder}/${hexOf(digestOf(job))}`;
    return withLock({ keeper: this.keeper, path, mode: "exclusive", signal }, work);
  }

  /** The signal that `work` gets also aborts when the disk gets too full, and once `work` is over. */
  async withRoom<T>(
    action: string,
    given: AbortSignal | undefined,
    work: (signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    this.#checkRoom(action);
    const own = new AbortController();
    const signal = given ? AbortSignal.any([given, own.signal]) : own.signal;
    const watch = setInterval(() => {
      try {
        this.#checkRoom(action);
      } catch (error) {
        own.abort(error);
      }
    }, ROOM_CHECK_MS);
    try {
      return await work(signal);
    } catch (error) {
      throw signal.aborted ? signal.reason : error;
    } finally {
      clearInterval(watch);
      own.abort();
    }
  }
}
