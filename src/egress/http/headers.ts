// Headers as they are on the wire: in order, in their own case, and with one character for each byte.

export type Header = [name: string, value: string];
/** How a body ends: after so many bytes, with its last chunk, or (null) as no header says. */
export type Framing = number | "chunked" | null;

/** For either side. Large cookies and tokens pass Node's default of 16 KiB. */
export const MAX_HEAD_BYTES = 64 * 1024;
export const WEBSOCKET_UPGRADE: readonly Header[] = [
  ["Connection", "Upgrade"],
  ["Upgrade", "websocket"],
];

const FRAMING = ["content-length", "transfer-encoding"];
/** These say where a message goes and where it ends, so no other header may remove them or add to them. */
const ESSENTIAL = ["host", ...FRAMING];
const HOP_BY_HOP = [
  "connection",
  "http2-settings",
  "keep-alive",
  "proxy-authenticate",
  "proxy-authorization",
  "proxy-connection",
  "te",
  "upgrade",
];

export function isHeaderValue(value: string): boolean {
  return !/[^\t -~\x80-\xff]/.test(value);
}

/** Whether a header of that name can be put into a request without changing where it goes or ends. */
export function isAddable(name: string): boolean {
  return /^[\w!#$%&'*+.^`|~-]{1,128}$/.test(name) && ![...ESSENTIAL, ...HOP_BY_HOP].includes(name.toLowerCase());
}

/** From Node's flat list. */
export function paired(raw: readonly string[]): Header[] {
  const headers: Header[] = [];
  for (let index = 0; index < raw.length; index += 2) headers.push([raw[index] as string, raw[index + 1] as string]);
  return headers;
}

/** Here and below, the names that are asked for are in lower case. */
export function valuesOf(headers: readonly Header[], wanted: string): string[] {
  return headers.filter(([name]) => name.toLowerCase() === wanted).map(([, value]) => value);
}

/** The items of a header that is a list, in lower case. */
export function tokensOf(headers: readonly Header[], name: string): string[] {
  const items = valuesOf(headers, name).flatMap((value) => value.toLowerCase().split(","));
  return items.map((item) => item.trim()).filter(Boolean);
}

export function without(headers: readonly Header[], names: readonly string[]): Header[] {
  const unwanted = new Set(names);
  return headers.filter(([name]) => !unwanted.has(name.toLowerCase()));
}

/** Without those that are meant for one connection only. */
export function endToEnd(headers: readonly Header[]): Header[] {
  const named = tokensOf(headers, "connection").filter((name) => !ESSENTIAL.includes(name));
  return without(headers, [...HOP_BY_HOP, ...named]);
}

/** Some servers merge trailers into the headers, after those have been judged. */
export function safeTrailers(raw: readonly string[]): Header[] {
  return without(paired(raw), [...HOP_BY_HOP, ...ESSENTIAL, "content-type", "content-encoding"]);
}

/** With that header once: in the place and the case of the first that it replaces, or else last. */
export function withHeader(headers: readonly Header[], name: string, value: string): Header[] {
  const lower = name.toLowerCase();
  const index = headers.findIndex(([other]) => other.toLowerCase() === lower);
  return without(headers, [lower]).toSpliced(index < 0 ? headers.length : index, 0, [
    headers[index]?.[0] ?? name,
    value,
  ]);
}

/** Undefined if the headers contradict each other, or name a transfer coding other than "chunked". */
export function framingOf(headers: readonly Header[]): Framing | undefined {
  const [lengths = [], codings = []] = FRAMING.map((name) => valuesOf(headers, name));
  const [only, ...others] = [...lengths, ...codings];
  if (only === undefined) return null;
  if (others.length > 0) return undefined;
  if (codings.length > 0) return only.toLowerCase() === "chunked" ? "chunked" : undefined;
  return /^\d+$/.test(only) && Number.isSafeInteger(Number(only)) ? Number(only) : undefined;
}

/** With the one header that says so, whatever they said before. */
export function framed(headers: readonly Header[], framing: Framing): Header[] {
  if (framing === null) return without(headers, FRAMING);
  if (framing === "chunked") return withHeader(without(headers, ["content-length"]), "Transfer-Encoding", framing);
  return withHeader(without(headers, ["transfer-encoding"]), "Content-Length", String(framing));
}

/** Whether the sender of a message with those headers lets the connection carry another. */
export function persists(httpVersion: string, headers: readonly Header[]): boolean {
  const wishes = tokensOf(headers, "connection");
  return !wishes.includes("close") && (httpVersion === "1.1" || wishes.includes("keep-alive"));
}

export function headText(firstLine: string, headers: readonly Header[]): string {
  return `${firstLine}\r\n${headers.map(([name, value]) => `${name}: ${value}\r\n`).join("")}\r\n`;
}
