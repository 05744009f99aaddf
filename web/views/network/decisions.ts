// Follows a box's network events, and counts those that are alike as one decision.
import { useEffect, useRef, useState, useSyncExternalStore } from "react";
import type { HoldfastError } from "../../../src/api/errors.ts";
import type { NetworkEvent } from "../../../src/api/network.ts";
import { asFailure, streamLines } from "../../api/client.ts";

// Of those allowed, and apart from them of the rest, so that a busy download cannot push a denial out.
const MAX_DECISIONS = 200;
// A browser has six connections to an origin over HTTP/1.1, and a stream holds one. Further panes ask again and again.
const MAX_STREAMS = 2;
const AGAIN_MS = 3000;
const DRAW_MS = 200;

let openStreams = 0;

export interface Decision {
  key: string;
  /** The last of them. */
  event: NetworkEvent;
  count: number;
}

class Tally {
  latest = "";
  readonly #allowed = new Map<string, Decision>();
  readonly #others = new Map<string, Decision>();

  add(event: NetworkEvent): void {
    const { verdict, reason, rule, program, host, port, method, path, time } = event;
    const key = JSON.stringify([verdict, reason, rule, program, host, port, method, path]);
    const kept = verdict === "allow" ? this.#allowed : this.#others;
    const count = (kept.get(key)?.count ?? 0) + 1;
    kept.delete(key);
    kept.set(key, { key, event, count });
    if (kept.size > MAX_DECISIONS) kept.delete(kept.keys().next().value ?? "");
    if (time > this.latest) this.latest = time;
  }

  get newestFirst(): Decision[] {
    return [...this.#allowed.values(), ...this.#others.values()].sort((a, b) =>
      b.event.time.localeCompare(a.event.time),
    );
  }
}

interface Heard {
  /** Undefined until the first reading. */
  decisions?: Decision[] | undefined;
  error?: HoldfastError | undefined;
}

/** Every reading starts at the first event that is kept, so each makes a new tally, and none counts an event twice. */
async function read(
  sandbox: string,
  isUp: boolean,
  signal: AbortSignal,
  show: (tally: Tally, isWhole: boolean) => void,
) {
  const [tally, follow] = [new Tally(), isUp && openStreams < MAX_STREAMS];
  let [timer, isNews] = [0, true];
  const draw = () => {
    if (isNews) show(tally, false);
    isNews = false;
  };
  openStreams += Number(follow);
  try {
    timer = setInterval(draw, DRAW_MS);
    for await (const line of streamLines("sandboxes.events", { sandbox, follow }, { signal })) {
      const event: NetworkEvent = JSON.parse(line);
      if (event.type === "network") tally.add(event);
      isNews = true;
    }
    show(tally, true);
  } finally {
    clearInterval(timer);
    openStreams -= Number(follow);
  }
}

function onVisibility(listener: () => void): () => void {
  document.addEventListener("visibilitychange", listener);
  return () => document.removeEventListener("visibilitychange", listener);
}

/** It reads only while it can be seen, and only once of a box that is not up. */
export function useDecisions(sandbox: string, isUp: boolean): Heard {
  const [heard, setHeard] = useState<Heard>({});
  const shownUntil = useRef("");
  const isHidden = useSyncExternalStore(onVisibility, () => document.hidden);
  useEffect(() => {
    if (isHidden) return;
    const ending = new AbortController();
    let timer: number | undefined;
    const show = (tally: Tally, isWhole: boolean) => {
      // What is on the screen stays until the new reading has caught up with it.
      if (!isWhole && tally.latest < shownUntil.current) return;
      shownUntil.current = tally.latest;
      setHeard({ decisions: tally.newestFirst });
    };
    const follow = async () => {
      const error = await read(sandbox, isUp, ending.signal, show).then(() => undefined, asFailure);
      if (ending.signal.aborted) return;
      if (error) setHeard(({ decisions }) => ({ decisions, error }));
      if (error ? /^(unavailable|closed|rate_limited)$/.test(error.code) : isUp) timer = setTimeout(follow, AGAIN_MS);
    };
    void follow();
    return () => {
      ending.abort();
      clearTimeout(timer);
    };
  }, [sandbox, isUp, isHidden]);
  return heard;
}
