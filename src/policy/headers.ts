// What a request's head says about how it will be understood.
import type { Parameters } from "./query.ts";
import type { RequestHead } from "./verdicts.ts";

// CGI and its heirs cannot tell "_" from "-" in a header's name.
const METHOD_OVERRIDE = /^x[-_](http[-_]method|(http[-_])?method[-_]override)$/;
const METHOD_PARAMETER = "_method";

/** Repeats are joined by commas. Empty if it is absent. */
export function headerText({ headers }: RequestHead, name: string): string {
  const value = headers[name] ?? "";
  return (Array.isArray(value) ? value.join(",") : value).trim().toLowerCase();
}

function items(list: string): string[] {
  return list.split(",").flatMap((item) => item.trim() || []);
}

export function isWebSocketUpgrade(head: RequestHead): boolean {
  const asksToSwitch = items(headerText(head, "connection")).includes("upgrade");
  return head.method === "GET" && asksToSwitch && headerText(head, "upgrade") === "websocket";
}

/** The methods that a web framework may act on in place of the real one, in upper case. */
export function methodOverrides(head: RequestHead, readings: readonly Parameters[]): string[] {
  const names = Object.keys(head.headers).filter((name) => METHOD_OVERRIDE.test(name));
  const lists = [
    ...names.map((name) => headerText(head, name)),
    ...readings.flatMap((reading) => reading.get(METHOD_PARAMETER) ?? []),
  ];
  return [...new Set(lists.flatMap((list) => items(list.toUpperCase())))];
}
