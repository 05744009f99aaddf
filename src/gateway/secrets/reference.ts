// References to secrets that a driver keeps, and the prefixes by which an org is granted them.
import { invalid } from "../../support/failures.ts";
import { printable, quoted } from "../../support/text.ts";

const MAX_LENGTH = 512;
const MAX_PARTS = 4;
/** A query, an escape, or a variable that `op` would fill in from the gateway's environment. */
const RESERVED = /[?#%\\$]/;

function partProblem(part: string): string | null {
  if (part === "") return "has an empty part";
  if (part !== part.trim()) return "has a part that begins or ends with a space";
  if (part === "." || part === "..") return `has "${part}" as a part`;
  if (part.startsWith("-")) return 'has a part that begins with "-"';
  if (printable(part) !== part || !part.isWellFormed()) return "has a character that cannot be shown";
  const reserved = RESERVED.exec(part);
  return reserved && `has ${quoted(reserved[0])} in it`;
}

function problemOf(path: string, minParts: number): string | null {
  if (path.length > MAX_LENGTH) return `is longer than ${MAX_LENGTH} characters`;
  const parts = path.split("/");
  if (parts.length < minParts) return "has too few parts";
  if (parts.length > MAX_PARTS) return "has too many parts";
  return parts.map(partProblem).find(Boolean) ?? null;
}

/** 1Password's apps copy a reference with its scheme. */
function withoutScheme(text: string): string {
  return text.replace(/^op:\/\//, "");
}

/** As `vault/item/field` or `vault/item/section/field`. */
export function checkReference(text: string): string {
  const reference = withoutScheme(text);
  const problem = problemOf(reference, 3);
  if (problem === null) return reference;
  // It is not quoted: it may be the secret itself, given in the wrong place.
  throw invalid(
    `The secret's reference ${problem}. Write it as vault/item/field or vault/item/section/field, ` +
      "with an id in place of any name that does not fit.",
  );
}

/** One to four whole parts of a reference, without a final "/". */
export function checkPrefix(text: string): string {
  const prefix = withoutScheme(text).replace(/\/$/, "");
  const problem = prefix.includes("*") ? "has a wildcard, and needs none" : problemOf(prefix, 1);
  if (problem === null) return prefix;
  throw invalid(`The prefix ${quoted(text)} ${problem}. Write the start of a reference, such as vault or vault/item.`);
}

/** Both have been checked. Case counts, since to an operator's command "Prod" and "prod" may be different vaults. */
export function isUnderPrefix(reference: string, prefixes: readonly string[]): boolean {
  return prefixes.some((prefix) => `${reference}/`.startsWith(`${prefix}/`));
}
