import { obtain } from "./memo.ts";

export type Parameters = ReadonlyMap<string, readonly string[]>;

function parameters(query: string): Parameters {
  const values = new Map<string, string[]>();
  for (const [key, value] of new URLSearchParams(query)) obtain(values, key, () => []).push(value);
  return values;
}

/** Each way that a server may read a query: some split at ";" as well as at "&". */
export function queryReadings(query: string): Parameters[] {
  return (query.includes(";") ? [query, query.replaceAll(";", "&")] : [query]).map(parameters);
}

/** Servers repair a bad escape, or bytes that are not UTF-8, each in their own way. */
export function isDecodable(query: string): boolean {
  try {
    decodeURIComponent(query);
    return true;
  } catch {
    return false;
  }
}
