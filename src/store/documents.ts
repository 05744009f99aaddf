// The JSON that rows hold, each with its version.

import { HoldfastError } from "../api/errors.ts";
import type { BoxSpec } from "../box/spec.ts";
import { type Fields, fieldsOf } from "../support/json.ts";
import { parseStored } from "../support/stored.ts";

// All are the same, but for the driver that they ask for, which an older gateway would pass over for its own kernel.
const VERSIONS: Record<BoxSpec["driver"], number> = { namespace: 1, vm: 2, kubernetes: 3 };
const LATEST_VERSION = Math.max(...Object.values(VERSIONS));

export function writeDocument(content: object, driver: BoxSpec["driver"] = "namespace"): string {
  return JSON.stringify({ version: VERSIONS[driver], ...content });
}

/** `what` starts a sentence. */
export function readDocument<T>(text: string, what: string, isWhole: (content: Fields) => unknown): T {
  const format = { version: LATEST_VERSION, form: (content: unknown) => !!isWhole(fieldsOf(content)) };
  const content = parseStored<T>(text, what, format);
  if (content) return content;
  throw new HoldfastError("corrupt", `${what} is damaged. Restore it from a backup of the database, or remove it.`);
}
