import { useEffect, useState } from "react";
import { roughDuration } from "../../support/text.ts";

const MINUTE_MS = 60_000;

export function useNow(everyMs: number): number {
  const [, setTicks] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTicks((ticks) => ticks + 1), everyMs);
    return () => clearInterval(timer);
  }, [everyMs]);
  return Date.now();
}

/** Such as "3h ago" or "in 6d". */
export function When({ time }: { time: string }) {
  const aheadMs = Date.parse(time) - useNow(MINUTE_MS / 2);
  const span = roughDuration(Math.abs(aheadMs));
  return (
    <time dateTime={time} title={new Date(time).toLocaleString()}>
      {Math.abs(aheadMs) < MINUTE_MS ? "just now" : aheadMs > 0 ? `in ${span}` : `${span} ago`}
    </time>
  );
}

/** Such as "1d 2h 0m 5s", or with `isShort` "1d 2h 5s". */
export function exactDuration(ms: number, { isShort = false } = {}): string {
  const s = Math.max(0, Math.floor(ms / 1000));
  const counts = { d: Math.floor(s / 86_400), h: Math.floor(s / 3600) % 24, m: Math.floor(s / 60) % 60, s: s % 60 };
  const parts = Object.entries(counts).map(([unit, count]) => `${count}${unit}`);
  const first = parts.findIndex((part) => !part.startsWith("0"));
  return parts
    .slice(first)
    .filter((part) => !isShort || !part.startsWith("0"))
    .join(" ");
}
