// A request from the box, with all that is only about its connection taken off.
import type { IncomingMessage } from "node:http";
import type { RequestHead } from "../../policy/verdicts.ts";
import {
  endToEnd,
  type Framing,
  framingOf,
  type Header,
  paired,
  persists,
  tokensOf,
  WEBSOCKET_UPGRADE,
} from "./headers.ts";
import { malformed, notHttp1 } from "./request-reader.ts";

export interface BoxRequest {
  method: string;
  target: string;
  /** Those that are to be judged, and then sent. */
  headers: Header[];
  framing: Framing;
  /** It reads neither chunks nor interim responses. */
  isHttp10: boolean;
  isWebSocket: boolean;
  persists: boolean;
  expectsContinue: boolean;
}

/** Throws a Refusal at what Node's parser takes, but a server might read in another way. */
export function boxRequest({ method = "", url = "", httpVersion, rawHeaders }: IncomingMessage): BoxRequest {
  if (httpVersion !== "1.1" && httpVersion !== "1.0") throw notHttp1();
  const isHttp10 = httpVersion === "1.0";
  const all = paired(rawHeaders);
  const framing = framingOf(all);
  if (framing === undefined || (framing === "chunked" && isHttp10)) {
    throw malformed("a body needs one Content-Length, or in HTTP/1.1 no other transfer coding than chunked");
  }
  const asksToUpgrade = tokensOf(all, "connection").includes("upgrade") && method === "GET" && !framing && !isHttp10;
  const isWebSocket = asksToUpgrade && tokensOf(all, "upgrade").includes("websocket");
  return {
    method,
    target: url,
    headers: isWebSocket ? [...endToEnd(all), ...WEBSOCKET_UPGRADE] : endToEnd(all),
    framing,
    isHttp10,
    isWebSocket,
    persists: persists(httpVersion, all),
    expectsContinue: !isHttp10 && Boolean(framing) && tokensOf(all, "expect").includes("100-continue"),
  };
}

/** Unlike Node's own record of headers, it keeps every one that is repeated, since the server gets them all. */
export function headOf({ method, target, headers }: BoxRequest): RequestHead {
  const byName: Record<string, string | string[]> = Object.create(null);
  for (const [name, value] of headers) {
    const key = name.toLowerCase();
    const earlier = byName[key];
    if (Array.isArray(earlier)) earlier.push(value);
    else byName[key] = earlier === undefined ? value : [earlier, value];
  }
  return { method, target, headers: byName };
}
