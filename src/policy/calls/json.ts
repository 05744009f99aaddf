// Reads JSON from a box, and refuses whatever a server's own parser might read differently.
import { quoted } from "../../support/text.ts";
import { headerText } from "../headers.ts";
import type { RequestHead } from "../verdicts.ts";

const JSON_TYPE = /^(application\/([\w.-]+\+)?json(-rpc|request)?|text\/(json|plain))$/;
const UTF8_CHARSET = /^charset=(utf-?8|"utf-?8")$/;
const FORM_TYPE = "application/x-www-form-urlencoded";
const FORM_FIELD = /&[^&=]*=/;
// A byte order mark is kept, so that it fails as JSON.
const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/** Its message completes "… is malformed: ". */
export class MalformedCall extends Error {}

/** For each object that is open, its keys so far. `text` is known to be JSON. */
export function refuseRepeatedKeys(text: string): void {
  const open: Set<string>[] = [];
  let stringStart = 0;
  let stringEnd = 0;
  for (let position = 0; position < text.length; position++) {
    const character = text[position];
    if (character === "{") open.push(new Set());
    else if (character === "}") open.pop();
    else if (character === '"') {
      stringStart = position++;
      while (text[position] !== '"') position += text[position] === "\\" ? 2 : 1;
      stringEnd = position + 1;
    } else if (character === ":") {
      const key: string = JSON.parse(text.slice(stringStart, stringEnd));
      const keys = open.at(-1) as Set<string>;
      if (keys.has(key)) throw new MalformedCall(`the key ${quoted(key)} is repeated`);
      keys.add(key);
    }
  }
}

export function parseJson(text: string): unknown {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    throw new MalformedCall("it is not JSON");
  }
  refuseRepeatedKeys(text);
  return value;
}

function bodyText(head: RequestHead, body: Uint8Array): string {
  const isEncoded =
    !["", "identity"].includes(headerText(head, "content-encoding")) ||
    !["", "chunked"].includes(headerText(head, "transfer-encoding"));
  if (isEncoded) throw new MalformedCall("a compressed body cannot be inspected");
  try {
    return utf8.decode(body);
  } catch {
    throw new MalformedCall("the body is not UTF-8");
  }
}

/** The items of a batch, or the body's one value. */
export function parseBatch(head: RequestHead, body: Uint8Array): unknown[] {
  const text = bodyText(head, body);
  const contentType = headerText(head, "content-type");
  const [type = "", ...parameters] = contentType.split(";").map((piece) => piece.trim());
  // Some servers read a body of no type as a form, and a form's field can hide in a JSON string.
  // curl calls every body a form unless it is told otherwise.
  const isJson = type === "" || type === FORM_TYPE ? !FORM_FIELD.test(text) : JSON_TYPE.test(type);
  if (!isJson || !parameters.every((parameter) => parameter === "" || UTF8_CHARSET.test(parameter))) {
    throw new MalformedCall(`its Content-Type is ${quoted(contentType)}, not "application/json" in UTF-8`);
  }
  const value = parseJson(text);
  if (!Array.isArray(value)) return [value];
  if (value.length === 0) throw new MalformedCall("the batch is empty");
  return value;
}

/** What the most lenient parsers make of a key: they stop at NUL, fold case ("ſ" too) and skip punctuation. */
function folded(key: string): string {
  const [untilNul = ""] = key.split("\0", 1);
  return untilNul
    .toLowerCase()
    .toUpperCase()
    .replace(/[^\p{L}\p{N}]/gu, "");
}

/** Gives a function that finds which of `names` a key is, and refuses a key that only resembles one. */
export function keyFinder<K extends string>(names: readonly K[]): (key: string) => K | undefined {
  const byFolded = new Map(names.map((name) => [folded(name), name]));
  return (key) => {
    const name = byFolded.get(folded(key));
    if (name === undefined || name === key) return name;
    throw new MalformedCall(`the key ${quoted(key)} could be taken for "${name}"`);
  };
}

/** Gives a function that takes those members from an object. `what` names the object in errors. */
export function memberReader<K extends string>(what: string, names: readonly K[]) {
  const find = keyFinder(names);
  return (value: unknown): Partial<Record<K, unknown>> => {
    if (typeof value !== "object" || value === null || Array.isArray(value)) {
      throw new MalformedCall(`${what} is not an object`);
    }
    for (const key of Object.keys(value)) find(key);
    return value;
  };
}

/** Control characters and lone surrogates are refused, as parsers cut at them, drop them or replace them. */
export function nameIn(what: string, value: unknown): string {
  if (typeof value === "string" && value !== "" && !/[\p{Cc}\p{Cs}]/u.test(value)) return value;
  throw new MalformedCall(`${what} is missing, or is not plain text`);
}
