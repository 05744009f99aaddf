// A server's response, as the box is to get it.
import type { IncomingMessage } from "node:http";
import { pipeline, type Readable, type Transform } from "node:stream";
import { createBrotliDecompress, createUnzip } from "node:zlib";
import { ignore } from "../../support/async.ts";
import type { Mask } from "../secrets/mask.ts";
import { bodyOf, type Message } from "./body.ts";
import {
  endToEnd,
  type Framing,
  framed,
  framingOf,
  type Header,
  headText,
  paired,
  safeTrailers,
  tokensOf,
  without,
} from "./headers.ts";
import { Refusal } from "./refusal.ts";
import type { BoxRequest } from "./request.ts";

const BODILESS_STATUSES = [204, 304];
const DECODERS = new Map<string, () => Transform>([
  ["gzip", createUnzip],
  ["x-gzip", createUnzip],
  ["deflate", createUnzip],
  ["br", createBrotliDecompress],
]);

type ResponseHead = Pick<IncomingMessage, "statusCode" | "statusMessage" | "rawHeaders">;

function masked(headers: Header[], mask: Mask | null): Header[] {
  return mask ? headers.map(([name, value]) => [mask.text(name), mask.text(value)]) : headers;
}

function statusLine({ statusCode = 0, statusMessage = "" }: ResponseHead, mask: Mask | null): string {
  return `HTTP/1.1 ${String(statusCode).padStart(3, "0")} ${mask ? mask.text(statusMessage) : statusMessage}`;
}

/** The head of a 1xx response. */
export function interimHead(response: ResponseHead, mask: Mask | null, added: readonly Header[] = []): string {
  const headers = framed(masked(endToEnd(paired(response.rawHeaders)), mask), null);
  return headText(statusLine(response, mask), [...headers, ...added]);
}

/** Null if the body is not compressed. */
function decoded(response: IncomingMessage, headers: Header[]): Readable | null {
  const codings = tokensOf(headers, "content-encoding").filter((coding) => coding !== "identity");
  if (codings.length === 0) return null;
  const createDecoder = DECODERS.get(codings.join());
  if (createDecoder) return pipeline(response, createDecoder(), ignore);
  throw new Refusal("upstream_failed", "The response is in a content coding that cannot be searched for secrets");
}

/** `persists` is whether the box's connection may carry another request, as far as is known. Throws a Refusal. */
export function replyTo(
  request: BoxRequest,
  response: IncomingMessage,
  options: { mask: Mask | null; persists: boolean },
): Message & { persists: boolean } {
  const { mask } = options;
  const all = paired(response.rawHeaders);
  const given = framingOf(all);
  if (given === undefined) throw new Refusal("upstream_failed", "The response has an unknown transfer coding");
  const hasBody = request.method !== "HEAD" && !BODILESS_STATUSES.includes(response.statusCode ?? 0) && given !== 0;
  const plain = mask && hasBody ? decoded(response, all) : null;
  let framing: Framing = typeof given === "number" && !plain ? given : null;
  if (hasBody && framing === null && !request.isHttp10) framing = "chunked";
  const persists = options.persists && (framing !== null || !hasBody);

  const headers = framed(masked(without(endToEnd(all), plain ? ["content-encoding"] : []), mask), framing);
  if (!persists || request.isHttp10) headers.push(["Connection", persists ? "keep-alive" : "close"]);
  return {
    head: headText(statusLine(response, mask), headers),
    isChunked: framing === "chunked",
    ...(plain ? { start: null, rest: plain } : bodyOf(response)),
    trailers: () => masked(safeTrailers(response.rawTrailers), mask),
    mask: mask?.stream() ?? null,
    persists,
  };
}
