// The JSON that rows hold, each with its version.
import { HoldfastError } from "../api/errors.ts";
import { type Fields, fieldsOf, parseJson } from "../support/json.ts";

const PLAIN_VERSION = 1;
// The same, but it asks for the vm driver, which an older gateway would pass over for the host's kernel.
const VM_VERSION = 2;

export function writeDocument(content: object, { asksForVm = false } = {}): string {
  return JSON.stringify({ version: asksForVm ? VM_VERSION : PLAIN_VERSION, ...content });
}

/** `what` starts a sentence. */
export function readDocument<T>(text: string, what: string, isWhole: (content: Fields) => unknown): T {
  const { version, ...content } = fieldsOf(parseJson(text));
  if (typeof version === "number" && version > VM_VERSION) {
    throw new HoldfastError("unsupported", `${what} is from a newer Holdfast. Upgrade the gateway.`);
  }
  if ((version === PLAIN_VERSION || version === VM_VERSION) && isWhole(content)) return content as T;
  throw new HoldfastError("corrupt", `${what} is damaged. Restore it from a backup of the database, or remove it.`);
}
