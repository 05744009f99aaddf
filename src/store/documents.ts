// The JSON that rows hold, each with its version.
import { HoldfastError } from "../api/errors.ts";
import type { BoxSpec } from "../box/spec.ts";
import { type Fields, fieldsOf, parseJson } from "../support/json.ts";

// All are the same, but for the driver that they ask for, which an older gateway would pass over for its own kernel.
const VERSIONS: Record<BoxSpec["driver"], number> = { namespace: 1, vm: 2, kubernetes: 3 };
const LATEST_VERSION = Math.max(...Object.values(VERSIONS));

export function writeDocument(content: object, driver: BoxSpec["driver"] = "namespace"): string {
  return JSON.stringify({ version: VERSIONS[driver], ...content });
}

/** `what` starts a sentence. */
export function readDocument<T>(text: string, what: string, isWhole: (content: Fields) => unknown): T {
  const { version, ...content } = fieldsOf(parseJson(text));
  if (typeof version === "number" && version > LATEST_VERSION) {
    throw new HoldfastError("unsupported", `${what} is from a newer Holdfast. Upgrade the gateway.`);
  }
  if (Object.values(VERSIONS).includes(version as number) && isWhole(content)) return content as T;
  throw new HoldfastError("corrupt", `${what} is damaged. Restore it from a backup of the database, or remove it.`);
}
