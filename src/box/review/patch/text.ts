import type { Version } from "../versions.ts";

// A larger file is given as binary, which takes no memory to compare.
const MAX_TEXT_BYTES = 16 * 1024 * 1024;
const MAX_TEXT_LINES = 1_000_000;

/** With a character for each byte. Null for a binary file. */
export function textIn(version: Version | null): string | null {
  if (!version) return "";
  if (version.size > MAX_TEXT_BYTES) return null;
  let text = "";
  for (const chunk of version.read()) {
    if (chunk.includes(0)) return null;
    text += chunk.toString("latin1");
  }
  let lines = 0;
  for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) if (++lines > MAX_TEXT_LINES) return null;
  return text;
}
