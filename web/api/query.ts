// What the gateway last said, shared by all that show it, and asked for again when it may have changed.
import { useMemo, useSyncExternalStore } from "react";
import type { HoldfastError } from "../../src/api/errors.ts";
import type { Given, OperationName, Output } from "../../src/api/operations/all.ts";
import { Store } from "../support/store.ts";
import { asFailure, call } from "./client.ts";

const RETRY_MS = 5000;
const ANSWER_PATIENCE_MS = 60_000;
const MAX_PAGES = 20;
// Answers that nothing shows any more are kept, so that a view comes back at once.
const MAX_UNUSED_ANSWERS = 50;

type Family = OperationName extends infer Name ? (Name extends `${infer Start}.${string}` ? Start : Name) : never;

/** With neither, the first answer is awaited. With both, the data is stale, and the error must be shown. */
interface Answer<Data> {
  data?: Data | undefined;
  error?: HoldfastError | undefined;
}

export interface Query<Data> extends Answer<Data> {
  refetch(): Promise<void>;
}

/** A list that comes in pages is given whole. Past MAX_PAGES its `next` says that there is more. */
async function callWhole(name: OperationName, input: object): Promise<unknown> {
  const signal = AbortSignal.timeout(ANSWER_PATIENCE_MS);
  const page = async (after?: string) =>
    (await call(name, { ...input, ...(after && { after }) }, { signal })) as { items?: unknown[]; next?: string };
  let whole = await page();
  for (let pages = 1; whole.items && whole.next && pages < MAX_PAGES; pages++) {
    const more = await page(whole.next);
    whole = { ...more, items: [...whole.items, ...(more.items ?? [])] };
  }
  return whole;
}

class Question {
  readonly answer = new Store<Answer<unknown>>({});
  readonly name: OperationName;
  readonly #input: object;
  readonly #followers = new Set<{ pollMs: number }>();
  #timer: number | undefined;
  #asking: Promise<void> | undefined;
  #isStale = false;

  constructor(name: OperationName, input: object) {
    this.name = name;
    this.#input = input;
  }

  get isFollowed(): boolean {
    return this.#followers.size > 0;
  }

  follow(listener: () => void, pollMs: number): () => void {
    const follower = { pollMs };
    const unsubscribe = this.answer.subscribe(listener);
    this.#followers.add(follower);
    if (this.#followers.size === 1 && !this.#asking) void this.ask();
    else this.#schedule();
    return () => {
      unsubscribe();
      this.#followers.delete(follower);
      this.#schedule();
    };
  }

  /** Resolves once there is an answer to a request that began after this call. */
  readonly ask = (): Promise<void> => {
    this.#isStale = true;
    this.#asking ??= this.#askUntilFresh();
    return this.#asking;
  };

  async #askUntilFresh(): Promise<void> {
    while (this.#isStale) {
      this.#isStale = false;
      try {
        const data = await callWhole(this.name, this.#input);
        const before = this.answer.get();
        if (before.error || JSON.stringify(before.data) !== JSON.stringify(data)) this.answer.set({ data });
      } catch (error) {
        this.answer.update(({ data }) => ({ data, error: asFailure(error) }));
      }
    }
    this.#asking = undefined;
    this.#schedule();
  }

  #schedule(): void {
    clearTimeout(this.#timer);
    const isPassing = /^(unavailable|rate_limited)$/.test(this.answer.get().error?.code ?? "");
    const waitMs = Math.min(...[...this.#followers].map(({ pollMs }) => (isPassing ? RETRY_MS : pollMs)));
    if (waitMs === Infinity) return;
    this.#timer = setTimeout(() => (document.hidden || this.#asking ? this.#schedule() : this.ask()), waitMs);
  }
}

const questions = new Map<string, Question>();

function questionFor(key: string): Question {
  const known = questions.get(key);
  if (known) return known;
  const unused = [...questions].filter(([, { isFollowed, answer }]) => !isFollowed && answer.get().data);
  for (const [old] of unused.slice(0, -MAX_UNUSED_ANSWERS)) questions.delete(old);
  const question = new Question(...(JSON.parse(key) as [OperationName, object]));
  questions.set(key, question);
  return question;
}

const UNASKED = new Store<Answer<unknown>>({});

/**
 * Asks nothing while `input` is null, nor while it is paused, when it gives the last answer. It polls only while it is
 * mounted and the page can be seen.
 */
export function useQuery<Name extends OperationName>(
  name: Name,
  input: Given<Name> | null,
  { pollMs = Infinity, isPaused = false } = {},
): Query<Output<Name>> {
  const key = input && JSON.stringify([name, input]);
  const source = useMemo(() => {
    if (!key) return { subscribe: UNASKED.subscribe, get: UNASKED.get, refetch: async () => {} };
    // It is looked up each time: one that is not followed, as in a hidden tab, may be dropped.
    return {
      subscribe: isPaused ? UNASKED.subscribe : (listener: () => void) => questionFor(key).follow(listener, pollMs),
      get: () => questionFor(key).answer.get(),
      refetch: () => questionFor(key).ask(),
    };
  }, [key, pollMs, isPaused]);
  const answer = useSyncExternalStore(source.subscribe, source.get) as Answer<Output<Name>>;
  return useMemo(() => ({ ...answer, refetch: source.refetch }), [answer, source]);
}

/** Asks again for what is shown of these families, such as "hosts" for hosts.*, or with none for everything. */
export async function invalidate(...families: Family[]): Promise<void> {
  const isMeant = (name: string) => families.length === 0 || families.some((family) => name.split(".")[0] === family);
  await Promise.all([...questions.values()].map((one) => one.isFollowed && isMeant(one.name) && one.ask()));
}

/** Calls an operation that changes something, and then asks again for its own family and for those others. */
export async function mutate<Name extends OperationName>(
  name: Name,
  input: Given<Name>,
  ...others: Family[]
): Promise<Output<Name>> {
  try {
    return await call(name, input);
  } finally {
    void invalidate(name.split(".")[0] as Family, ...others);
  }
}

document.addEventListener("visibilitychange", () => document.hidden || invalidate());
