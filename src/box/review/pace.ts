import { setImmediate } from "node:timers/promises";

const LONGEST_TURN_MS = 10;

/** Awaited at each step of long work, it lets the rest of the program run now and then, and heeds the signal. */
export type Pace = () => Promise<void> | undefined;

export function paceFor(signal: AbortSignal | undefined): Pace {
  let since = performance.now();
  return () => {
    signal?.throwIfAborted();
    if (performance.now() - since < LONGEST_TURN_MS) return undefined;
    return setImmediate().then(() => {
      since = performance.now();
    });
  };
}
