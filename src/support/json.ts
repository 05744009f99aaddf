// Looking into JSON of which nothing is known. What is not of the wanted type reads as empty.
import { decodeText } from "./text.ts";

export type Fields = Record<string, unknown>;

/** Undefined if it is not JSON. The parser's own message is never shown, since it quotes what may be a secret. */
export function parseJson(json: string | Uint8Array): unknown {
  try {
    return JSON.parse(typeof json === "string" ? json : decodeText(json));
  } catch {
    return undefined;
  }
}

export function isFields(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function fieldsOf(value: unknown): Fields {
  return isFields(value) ? value : {};
}

export function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

export function textOf(value: unknown): string {
  return typeof value === "string" ? value : "";
}
