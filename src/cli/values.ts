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

/** `HOST:BOX[:MODE]`, or `VOLUME:BOX[:MODE]`. The host's path may have colons in it. */
export function parseMount(text: string): Mount {
  const [, source, target, mode = "rw"] = /^(.+):(\/[^:]*)(?::([^:]*))?$/s.exec(text) ?? [];
  if (!source || !target) {
    throw invalid(`-v takes HOST:BOX or HOST:BOX:ro, where BOX is an absolute path, and ${quoted(text)} is not that.`);
  }
  if (mode !== "rw" && mode !== "ro" && mode !== "review") {
    throw invalid(`A mount's mode is "rw", "ro" or "review", not ${quoted(mode)}.`);
  }
  // As in Docker, a bare name is a volume's.
  if (/^\.|\//.test(source)) return { source, target, mode };
  if (mode !== "review") return { volume: source, target, mode };
  throw invalid(`${quoted(source)} names a volume, which cannot be reviewed. For a folder, start it with "./".`);
}
