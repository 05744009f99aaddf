// Reads the values that flags take.
import type { Mount } from "../api/types.ts";
import { invalid } from "../support/failures.ts";
import { quoted } from "../support/text.ts";

const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** Such as "500ms", "1.5s" or "1h30m". Zero needs no unit. */
export function parseDuration(text: string, flag: string): number {
  const trimmed = text.trim();
  if (!/^0$|^((\d+|\d*\.\d+)(ms|[smhd]))+$/.test(trimmed)) {
    throw invalid(
      `${flag} takes a duration with a unit, such as 500ms, 30s, 5m or 2h, and ${quoted(text)} is not one.`,
    );
  }
  let total = 0;
  for (const [, count, unit = ""] of trimmed.matchAll(/([\d.]+)(ms|[smhd])/g))
    total += Number(count) * (UNIT_MS[unit] ?? 0);
  return Math.round(total);
}

/** `KEY=VALUE`, or `KEY` alone. */
export function splitPair(text: string): [key: string, value: string | undefined] {
  const equals = text.indexOf("=");
  return equals < 0 ? [text, undefined] : [text.slice(0, equals), text.slice(equals + 1)];
}

/** `HOST:BOX[:ro]`. The host's path may have colons in it. */
export function parseMount(text: string): Mount {
  const [, source, target, mode = "rw"] = /^(.+):(\/[^:]*)(?::([^:]*))?$/s.exec(text) ?? [];
  if (!source || !target) {
    throw invalid(`-v takes HOST:BOX or HOST:BOX:ro, where BOX is an absolute path, and ${quoted(text)} is not that.`);
  }
  if (mode !== "rw" && mode !== "ro") throw invalid(`A mount's mode is "rw" or "ro", not ${quoted(mode)}.`);
  // As in Docker, a bare name is kept for a volume.
  if (!/^\.|\//.test(source)) {
    throw invalid(
      `${quoted(source)} would name a volume, and this release has none. For a folder, start it with "./".`,
    );
  }
  return { source, target, mode };
}
