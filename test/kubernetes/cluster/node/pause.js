import { setTimeout as sleep } from "node:timers/promises";

/** A sleep that the signal cuts short, without an error. */
export function pause(ms, signal) {
  return sleep(ms, undefined, { signal }).catch(() => {});
}

/** For what is tried again until it works: soon at first, and twice a second in the end. */
export function retryDelayMs(failures) {
  return Math.min(10 * 1.5 ** failures, 500);
}
