// Reads the values that flags take.
import type { Mount } from "../api/types.ts";
import { invalid } from "../support/failures.ts";
import { quoted } from "../support/text.ts";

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
