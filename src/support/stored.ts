// Reads the JSON that Holdfast itself has stored, which a disk, a person or a later release may have changed since.
import { HoldfastError } from "../api/errors.ts";
import { type Fields, fieldsOf, isFields, parseJson } from "./json.ts";

/** A type's name, a pattern for text, a test, a list's items, or the fields that an object must have. */
export type Form =
  | "string"
  | "number"
  | "boolean"
  | RegExp
  | ((value: unknown) => boolean)
  | readonly [Form]
  | { readonly [field: string]: Form };

export function fits(value: unknown, form: Form): boolean {
  if (typeof form === "string") return typeof value === form;
  if (typeof form === "function") return form(value);
  if (form instanceof RegExp) return typeof value === "string" && form.test(value);
  if (Array.isArray(form)) return Array.isArray(value) && value.every((item) => fits(item, form[0]));
  return isFields(value) && Object.entries(form).every(([field, inner]) => fits(value[field], inner));
}

/** It may be null or left out too. */
export function maybe(form: Form): Form {
  return (value) => value === null || value === undefined || fits(value, form);
}

/** `what` starts a sentence. */
export function newerError(what: string): HoldfastError {
  return new HoldfastError("unsupported", `${what} is from a newer Holdfast. Upgrade.`);
}

export interface Format {
  /** The latest that this release knows. */
  version: number;
  form: Form;
  /** Gives an older version's content the latest form. */
  upgrade?(content: Fields, version: number): unknown;
}

/** The content less its version, or undefined if it is damaged. Throws if it is newer. `what` starts a sentence. */
export function parseStored<T>(text: string, what: string, format: Format): T | undefined {
  const { version, ...content } = fieldsOf(parseJson(text));
  if (typeof version !== "number" || version < 1) return undefined;
  if (version > format.version) throw newerError(what);
  const latest = format.upgrade?.(content, version) ?? content;
  return fits(latest, format.form) ? (latest as T) : undefined;
}

/** For what only saves time, and is made again if it is missing, damaged or newer. */
export function parseMemo<T>(text: string | undefined, version: number, form: Form): T | undefined {
  const memo = parseJson(text ?? "");
  return fieldsOf(memo).version === version && fits(memo, form) ? (memo as T) : undefined;
}
