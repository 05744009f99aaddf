// The JSON that rows hold, each with its version.
import { HoldfastError } from "../api/errors.ts";
import { type Fields, fieldsOf, parseJson } from "../support/json.ts";

const DOCUMENT_VERSION = 1;

export function writeDocument(content: object): string {
  return JSON.stringify({ version: DOCUMENT_VERSION, ...content });
}

/** `what` starts a sentence. */
export function readDocument<T>(text: string, what: string, isWhole: (content: Fields) => unknown): T {
  const { version, ...content } = fieldsOf(parseJson(text));
  if (typeof version === "number" && version > DOCUMENT_VERSION) {
    throw new HoldfastError("unsupported", `${what} is from a newer Holdfast. Upgrade the gateway.`);
  }
  if (version === DOCUMENT_VERSION && isWhole(content)) return content as T;
  throw new HoldfastError("corrupt", `${what} is damaged. Restore it from a backup of the database, or remove it.`);
}
