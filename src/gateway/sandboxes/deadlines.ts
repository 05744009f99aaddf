// When a sandbox is due, as pure functions of its tenure.
import type { Tenure } from "../../store/tables.ts";
import { roughDuration, SECOND_MS } from "../../support/durations.ts";
import { invalid } from "../../support/failures.ts";
import { LONGEST_LIFE_MS } from "../orgs/settings.ts";

/**
 * One that may be busy is looked at this often in each idle time, and its idleness counts from the first quiet look.
 */
export const LOOKS_PER_IDLE_TIME = 10;

export type Deadlines = Pick<Tenure, "expires_at" | "idle_ms" | "active_at" | "is_busy"> &
  Partial<Pick<Tenure, "pause_at">>;

export function dueAt({ expires_at, pause_at, idle_ms, active_at, is_busy }: Deadlines): number | null {
  if (expires_at === null) return null;
  const idleLook = idle_ms && active_at + (is_busy ? Math.ceil(idle_ms / LOOKS_PER_IDLE_TIME) : idle_ms);
  return Math.min(expires_at, pause_at ?? expires_at, idleLook ?? expires_at);
}

export function extended(expiresAt: number, byMs: number, now: number): number {
  if (!(byMs > 0)) throw invalid("A sandbox can be extended only by a positive duration, such as 2h.");
  const from = Math.max(now, expiresAt);
  const room = now + LONGEST_LIFE_MS - from;
  if (byMs <= room) return from + byMs;
  const most =
    room < SECOND_MS ? "It cannot be extended yet" : `The most that it can be extended by is ${roughDuration(room)}`;
  throw invalid(`A sandbox cannot expire more than ${roughDuration(LONGEST_LIFE_MS)} from now. ${most}.`);
}

export type Verdict = { cause: "expired" | "idle"; reason: string } | { cause: null; deadlines: Deadlines };

/** `isBusy` is what its keeper has just said. */
export function judge(deadlines: Deadlines, isBusy: boolean, now: number): Verdict {
  const { expires_at, idle_ms, active_at, is_busy } = deadlines;
  if (expires_at !== null && expires_at <= now)
    return { cause: "expired", reason: `expired ${roughDuration(now - expires_at)} ago` };
  if (isBusy || is_busy) return { cause: null, deadlines: { ...deadlines, active_at: now, is_busy: isBusy ? 1 : 0 } };
  const isIdle = expires_at !== null && idle_ms !== null && now - active_at >= idle_ms;
  return isIdle ? { cause: "idle", reason: `idle for ${roughDuration(now - active_at)}` } : { cause: null, deadlines };
}
