import { invalid } from "./failures.ts";
import { quoted } from "./text.ts";

export const SECOND_MS = 1000;
export const MINUTE_MS = 60 * SECOND_MS;
export const HOUR_MS = 60 * MINUTE_MS;
export const DAY_MS = 24 * HOUR_MS;

const UNIT_MS: Record<string, number> = { d: DAY_MS, h: HOUR_MS, m: MINUTE_MS, s: SECOND_MS, ms: 1 };

/** Such as "500ms", "1.5s", "1h30m" or "1d 1h". Zero needs no unit. */
export function parseDuration(text: string, what: string): number {
  const trimmed = text.trim();
  if (!/^0$|^((\d+|\d*\.\d+)(ms|[smhd]) ?)+$/.test(trimmed)) {
    throw invalid(
      `${what} takes a duration with a unit, such as 500ms, 30s, 5m or 2h, and ${quoted(text)} is not one.`,
    );
  }
  let total = 0;
  for (const [, count, unit = ""] of trimmed.matchAll(/([\d.]+)(ms|[smhd])/g))
    total += Number(count) * (UNIT_MS[unit] ?? 0);
  return Math.round(total);
}

function partsOf(ms: number): { count: number; unit: string }[] {
  let rest = Math.max(0, Math.floor(ms));
  return Object.entries(UNIT_MS).map(([unit, size]) => {
    const count = Math.floor(rest / size);
    rest %= size;
    return { count, unit };
  });
}

function joined(parts: ReturnType<typeof partsOf>, separator: string): string {
  return parts.flatMap(({ count, unit }) => (count > 0 ? `${count}${unit}` : [])).join(separator) || "0s";
}

/** For people: the largest unit and the one after it, rounded down, such as "1d 1h" or "5m". */
export function roughDuration(ms: number): string {
  const parts = partsOf(ms).slice(0, -1);
  const first = parts.findIndex(({ count }) => count > 0);
  return joined(parts.slice(first, first + 2), " ");
}

/** Such as "1h30m". It parses to the same. */
export function exactDuration(ms: number): string {
  return joined(partsOf(ms), "");
}

export function isoTime(ms: number): string {
  return new Date(ms).toISOString();
}
