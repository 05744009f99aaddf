// Names to addresses, for one box.
import { isIP } from "node:net";
import { HoldfastError } from "../../api/errors.ts";
import { type Deferred, deferred } from "../../support/async.ts";
import { errorCode } from "../../support/failures.ts";
import { RecentMap } from "../../support/recent-map.ts";
import { quoted } from "../../support/text.ts";
import { systemLookup } from "./system-lookup.ts";

/** The system does not tell a record's lifetime. This is enough for a burst of connections, and shorter than most. */
const ANSWER_LIFE_MS = 5000;
const FAILURE_LIFE_MS = 1000;
const MAX_CACHED_NAMES = 256;
/** Of the threads that the whole process shares. It gives half to lookups, and one box must not take them all. */
const THREADS_PER_LOOKUP = 16;
const MAX_QUEUED_NAMES = 256;
/** Counts the time in the queue too. Long enough for the system to give up on two name servers and ask a third. */
const LOOKUP_TIMEOUT_MS = 15_000;

export class Resolver {
  readonly #lookup: (host: string) => Promise<string[]>;
  readonly #cache = new RecentMap<string, { answer: Promise<string[]>; expiresAt: number }>(MAX_CACHED_NAMES);
  readonly #unanswered = new Map<string, Promise<string[]>>();
  readonly #queue = new Map<string, Deferred<string[]>>();
  readonly #maxLookups = Math.ceil((Number(process.env.UV_THREADPOOL_SIZE) || 1) / THREADS_PER_LOOKUP);
  #underWay = 0;

  constructor(lookup: (host: string) => Promise<string[]> = systemLookup) {
    this.#lookup = lookup;
  }

  /** At least one address, of either family. Callers share the array. Rejects with a HoldfastError. */
  resolve(host: string): Promise<string[]> {
    if (isIP(host)) return Promise.resolve([host]);
    const cached = this.#cache.get(host);
    if (cached && performance.now() < cached.expiresAt) return cached.answer;
    return this.#unanswered.get(host) ?? this.#enqueue(host);
  }

  #enqueue(host: string): Promise<string[]> {
    if (this.#queue.size >= MAX_QUEUED_NAMES) {
      return Promise.reject(new HoldfastError("limit_exceeded", "The box is looking up too many names at once."));
    }
    const job = deferred<string[]>();
    const timeOut = () => job.reject(new HoldfastError("unavailable", `The lookup of ${quoted(host)} timed out.`));
    const timer = setTimeout(timeOut, LOOKUP_TIMEOUT_MS).unref();
    const remember = (lifeMs: number) => () => {
      clearTimeout(timer);
      this.#queue.delete(host);
      this.#unanswered.delete(host);
      this.#cache.set(host, { answer: job.promise, expiresAt: performance.now() + lifeMs });
    };
    job.promise.then(remember(ANSWER_LIFE_MS), remember(FAILURE_LIFE_MS));
    this.#unanswered.set(host, job.promise);
    this.#queue.set(host, job);
    this.#advance();
    return job.promise;
  }

  #advance(): void {
    for (const [host, job] of this.#queue) {
      if (this.#underWay >= this.#maxLookups) return;
      this.#queue.delete(host);
      void this.#run(host, job);
    }
  }

  /** A lookup cannot be cancelled, so one that has timed out keeps its place until it returns. */
  async #run(host: string, job: Deferred<string[]>): Promise<void> {
    this.#underWay++;
    try {
      const addresses = [...new Set(await this.#lookup(host))];
      if (addresses.length > 0) job.resolve(addresses);
      else job.reject(noAddress(host));
    } catch (error) {
      job.reject(lookupFailure(host, error));
    }
    this.#underWay--;
    this.#advance();
  }
}

function noAddress(host: string, details: { cause?: unknown } = {}): HoldfastError {
  return new HoldfastError("not_found", `The name ${quoted(host)} has no address.`, details);
}

function lookupFailure(host: string, cause: unknown): HoldfastError {
  const code = errorCode(cause);
  if (code === "ENOTFOUND") return noAddress(host, { cause });
  return new HoldfastError("unavailable", `The lookup of ${quoted(host)} failed${code ? ` (${code})` : ""}.`, {
    cause,
  });
}
