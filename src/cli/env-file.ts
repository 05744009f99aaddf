// Reads --env-file. An error gives a line's number and never its text, which may be a secret.

import { HoldfastError } from "../api/errors.ts";
import { explained, invalid } from "../support/failures.ts";
import { readBounded } from "../support/files.ts";
import { CURLY_QUOTE, decodeText, quoted } from "../support/text.ts";

const MAX_FILE_BYTES = 1024 * 1024;

/** A name with no value is taken from the caller's environment. */
export type Assignment = [name: string, value: string | undefined];

function decode(bytes: Buffer): string {
  try {
    return decodeText(bytes);
  } catch {
    throw invalid("It is not UTF-8, nor UTF-16 with a byte order mark. Save it as UTF-8.");
  }
}

export function parseEnvFile(bytes: Buffer): Assignment[] {
  const lines = decode(bytes).split(/\r*\n|\r/);
  const assignments: Assignment[] = [];
  for (let index = 0; index < lines.length; index++) {
    const line = (lines[index] ?? "").trimStart();
    if (line === "" || line.startsWith("#")) continue;
    const where = `Line ${index + 1}`;
    const [, name, raw] = /^(?:export\s+)?([\p{L}\p{N}_.-]+)\s*(?:=(.*))?$/su.exec(line) ?? [];
    if (!name) throw invalid(`${where} is not NAME=VALUE. Mend it, or start it with "#".`);
    const rest = raw?.trimStart();
    if (CURLY_QUOTE.test(rest ?? ""))
      throw invalid(`${where} has a curly quote. Use straight quotes around the value.`);
    const quote = rest?.[0];
    if (rest === undefined || (quote !== '"' && quote !== "'")) {
      assignments.push([name, raw?.replace(/\s#.*/s, "").trim()]);
      continue;
    }
    // A quoted value is taken as it is, and may run over several lines.
    const closing = new RegExp(`^(.*?)${quote}(?:\\s+#.*|\\s*)$`, "s");
    const parts: string[] = [];
    for (let part: string | undefined = rest.slice(1); ; part = lines[++index]) {
      if (part === undefined)
        throw invalid(`${where} opens a quote that is never closed. End the value with ${quote}.`);
      const last = closing.exec(part)?.[1];
      // The variables that follow would become part of this one.
      if (last === undefined && part.replaceAll(`\\${quote}`, "").includes(quote)) {
        throw invalid(
          `Line ${index + 1} goes on after a closing quote. End it there, or use the other kind around the value.`,
        );
      }
      parts.push(last ?? part);
      if (last !== undefined) break;
    }
    assignments.push([name, parts.join("\n")]);
  }
  return assignments;
}

export function readEnvFile(path: string): Assignment[] {
  const action = `read the env file ${quoted(path)}`;
  try {
    const bytes = readBounded(path, MAX_FILE_BYTES);
    if (bytes.length <= MAX_FILE_BYTES) return parseEnvFile(bytes);
    throw new HoldfastError("limit_exceeded", "It is over 1 MiB. Mount large data as a file instead.");
  } catch (error) {
    if (error instanceof HoldfastError) throw new HoldfastError(error.code, `Cannot ${action}. ${error.message}`);
    throw explained(action, error);
  }
}
