export const LONGEST_TIMER_MS = 2 ** 31 - 1;

export interface Deferred<T> {
  promise: Promise<T>;
  resolve(value: T): void;
  reject(error: unknown): void;
}

/** A promise whose rejection is not "unhandled" if nobody ever waits for it. */
export function deferred<T>(): Deferred<T> {
  const settlers = {} as Omit<Deferred<T>, "promise">;
  const promise = new Promise<T>((resolve, reject) => Object.assign(settlers, { resolve, reject }));
  promise.catch(ignore);
  return { promise, ...settlers };
}

export function ignore(): void {}

export function sleep(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** Rejects with the signal's reason if that comes first. The work goes on. */
export function abortable<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort, { once: true });
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

/** Keeps Node from exiting meanwhile, for work that rests on unreferenced handles. */
export function stayingAlive<T>(work: Promise<T>): Promise<T> {
  const timer = setInterval(ignore, LONGEST_TIMER_MS);
  return work.finally(() => clearInterval(timer));
}

/** Resolves to undefined if the work takes longer than `ms`. */
export function within<T>(ms: number, work: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    // If it was this process that stalled, the answer may be waiting: let I/O have one turn first.
    const timer = setTimeout(() => setImmediate(resolve, undefined), Math.min(ms, LONGEST_TIMER_MS));
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** Like Promise.all over `map`, with at most `width` under way at once. */
export async function mapLimited<T, R>(items: readonly T[], width: number, map: (item: T) => Promise<R>): Promise<R[]> {
  const results: R[] = [];
  const entries = items.entries();
  const work = async () => {
    for (const [index, item] of entries) results[index] = await map(item);
  };
  await Promise.all(Array.from({ length: Math.min(width, items.length) }, work));
  return results;
}

/** After a failure it begins no more, and throws once those under way are over, so that they can be undone. */
export async function eachUntilFailure<T>(
  items: readonly T[],
  width: number,
  act: (item: T) => Promise<void>,
): Promise<void> {
  const failures: unknown[] = [];
  await mapLimited(items, width, async (item) => {
    if (failures.length === 0) await act(item).catch((error) => failures.push(error));
  });
  if (failures.length > 0) throw failures[0];
}

/** Calls that overlap, and have the same key, share the first one's work. */
export class SharedCalls<T> {
  readonly #underWay = new Map<string, Promise<T>>();

  run(key: string, work: () => Promise<T>): Promise<T> {
    const call = this.#underWay.get(key) ?? work().finally(() => this.#underWay.delete(key));
    this.#underWay.set(key, call);
    return call;
  }
}

/** Runs `work` one at a time. Each call resolves with a run that began after it, and those that wait share one. */
export function coalesced<T>(work: () => Promise<T>): () => Promise<T> {
  let last: Promise<unknown> = Promise.resolve();
  let next: Promise<T> | undefined;
  return () => {
    next ??= last.catch(ignore).then(() => {
      [last, next] = [next ?? last, undefined];
      return work();
    });
    return next;
  };
}

/** Lets `width` calls be under way at once. The others wait, in order. */
export class Gate {
  readonly #waiting = new Set<() => void>();
  #room: number;

  constructor(width: number) {
    this.#room = width;
  }

  async pass<T>(work: () => Promise<T>): Promise<T> {
    if (this.#room > 0) this.#room--;
    else await new Promise<void>((resolve) => this.#waiting.add(resolve));
    try {
      return await work();
    } finally {
      const [next] = this.#waiting;
      if (next && this.#waiting.delete(next)) next();
      else this.#room++;
    }
  }
}

/** Calls that have the same key run one after another. */
export class Turns {
  readonly #last = new Map<string, Promise<void>>();

  take<T>(key: string, work: () => Promise<T>): Promise<T> {
    const turn = this.#last.get(key)?.then(work) ?? work();
    const end = turn.then(ignore, ignore).then(() => {
      if (this.#last.get(key) === end) this.#last.delete(key);
    });
    this.#last.set(key, end);
    return turn;
  }
}

/** Reads the first item ahead, so that a source that cannot be read fails before its destination is touched. */
export async function begun<T>(source: AsyncIterable<T>): Promise<AsyncIterableIterator<T>> {
  const items = source[Symbol.asyncIterator]();
  let ahead: IteratorResult<T> | undefined = await items.next();
  const resumed: AsyncIterableIterator<T> = {
    async next() {
      const result = ahead ?? (await items.next());
      ahead = undefined;
      return result;
    },
    return: items.return?.bind(items),
    [Symbol.asyncIterator]: () => resumed,
  };
  return resumed;
}
