// Carries a connection whose requests are judged one by one, or may be given a secret.
import { WEBSOCKET_TEXT } from "../../policy/matchers.ts";
import { judgeMessage, judgeRequest, routeRequest } from "../../policy/requests.ts";
import type { RequestHead, RequestVerdict, Routed } from "../../policy/verdicts.ts";
import type { Secrets } from "../secrets/secrets.ts";
import { bodyEncoding, type Swap } from "../secrets/swap.ts";
import type { Carriage, Certificates, Tunnel } from "../tunnel.ts";
import { Conversation, Denied, type Handler } from "./conversation.ts";
import type { Exchange, Outbound } from "./exchange.ts";
import { type Header, paired, valuesOf, WEBSOCKET_UPGRADE, without } from "./headers.ts";
import { Refusal, type Subject } from "./refusal.ts";
import { interimHead } from "./reply.ts";
import { headOf } from "./request.ts";

/** The most that a connection holds for a verdict, whatever the policy allows. It holds one body at a time. */
const MAX_JUDGED_BODY_BYTES = 16 * 1024 * 1024;
/** A longer body is sent as it is, placeholders and all. */
const MAX_REWRITTEN_BODY_BYTES = 256 * 1024;
const EXTENSIONS = "sec-websocket-extensions";
const NO_BODY = Buffer.alloc(0);

/** What has been allowed and is not over, with all that is needed to judge it again. */
interface UnderWay {
  routed: Routed;
  /** Null if it was streamed rather than held. */
  body: Buffer | null;
  /** A WebSocket whose messages go by unread. */
  isOpaque: boolean;
}

function tooLong(maxBytes: number): Refusal {
  return new Refusal("limit_exceeded", `The body is longer than the ${maxBytes} bytes that can be inspected`);
}

/** Throws unless the request may go ahead. */
function verdictOn({ routed, body }: UnderWay): RequestVerdict {
  if (routed.maxBodyBytes !== null && (body === null || body.length > routed.maxBodyBytes)) {
    throw tooLong(Math.min(routed.maxBodyBytes, MAX_JUDGED_BODY_BYTES));
  }
  const verdict = judgeRequest(routed, routed.maxBodyBytes === null ? null : body);
  if (verdict.verdict === "deny") throw new Denied(verdict);
  return verdict;
}

class Inspection implements Carriage, Handler {
  readonly #tunnel: Tunnel;
  readonly #secrets: Secrets;
  readonly #conversation: Conversation;
  #underWay: UnderWay | null = null;

  constructor(tunnel: Tunnel, secrets: Secrets, certificates: Certificates) {
    this.#tunnel = tunnel;
    this.#secrets = secrets;
    this.#conversation = new Conversation(tunnel, certificates, this);
  }

  rule(): string {
    return this.#tunnel.passage().rule;
  }

  reconsider(): void {
    const underWay = this.#underWay;
    if (!underWay || this.#tunnel.client.destroyed) return;
    try {
      const routed = this.#route(underWay.routed.head);
      const isUnread = (underWay.isOpaque && routed.judgesMessages) || (routed.maxBodyBytes !== null && !underWay.body);
      if (isUnread) throw new Refusal("policy_denied", "The new policy has rules for what was going by unread");
      underWay.routed = routed;
      verdictOn(underWay);
    } catch (error) {
      this.#conversation.abort();
      this.#conversation.recordFailure(error);
    }
  }

  async handle(exchange: Exchange): Promise<boolean> {
    const { request } = exchange;
    const head = headOf(request);
    let routed = this.#route(head);
    let body: Buffer | null = request.framing ? null : NO_BODY;
    if (routed.maxBodyBytes !== null && body === null) {
      const maxBytes = Math.min(routed.maxBodyBytes, MAX_JUDGED_BODY_BYTES);
      body = await exchange.hold(maxBytes);
      if (body === null) throw tooLong(maxBytes);
      // The policy may have changed while the body came.
      routed = this.#route(head);
    }
    const readsMessages = routed.judgesMessages || Boolean(routed.endpoint?.rewriteWebSocket);
    const underWay = { routed, body, isOpaque: request.isWebSocket && !readsMessages };
    const verdict = verdictOn(underWay);
    this.#underWay = underWay;
    let isTakenOver = false;
    try {
      isTakenOver = await this.#carry(exchange, underWay, verdict);
      return isTakenOver;
    } finally {
      if (!isTakenOver) this.#underWay = null;
    }
  }

  #route(head: RequestHead): Routed {
    const routed = routeRequest(this.#tunnel.passage(), head);
    if (routed.verdict !== "routed") throw new Denied(routed);
    this.#amendSubject({ protocol: routed.protocol });
    return routed;
  }

  #amendSubject(change: Partial<Subject>): void {
    const { subject } = this.#conversation;
    this.#conversation.subject = subject && { ...subject, ...change };
  }

  async #carry(exchange: Exchange, underWay: UnderWay, verdict: RequestVerdict): Promise<boolean> {
    const { host, port } = this.#tunnel;
    const { request } = exchange;
    const swap = this.#secrets.swapFor({ host, port, path: underWay.routed.path });
    const target = swap.target(underWay.routed.query);
    const headers = request.headers.map(
      ([name, value]): Header => [name, name.toLowerCase() === "host" ? value : swap.header(value)],
    );
    const outbound: Outbound = {
      target,
      headers,
      body: await this.#outboundBody(exchange, underWay, swap),
      tlsHost: this.#conversation.isSecure ? host : null,
      mask: this.#secrets.maskFor(host, port),
      onConnected: () => {
        this.#checkCleartext(swap);
        this.#conversation.record(verdict);
      },
    };
    if (request.method === "TRACE" && swap.isUsed) {
      throw new Refusal("credential_endpoint_mismatch", "No secret is sent with TRACE, which would echo it");
    }
    if (request.isWebSocket) return this.#upgrade(exchange, outbound, underWay, swap);
    await exchange.forward(outbound);
    return false;
  }

  async #outboundBody(exchange: Exchange, underWay: UnderWay, swap: Swap): Promise<Buffer | null> {
    const { headers, framing } = exchange.request;
    if (!framing) return null;
    const isRewritten = underWay.routed.endpoint?.rewriteBody && valuesOf(headers, "content-encoding").length === 0;
    const encoding = isRewritten ? bodyEncoding(valuesOf(headers, "content-type").join()) : null;
    if (!encoding) return underWay.body;
    underWay.body ??= await exchange.hold(MAX_REWRITTEN_BODY_BYTES);
    const { body } = underWay;
    return body && body.length <= MAX_REWRITTEN_BODY_BYTES ? swap.body(body, encoding) : body;
  }

  #checkCleartext(swap: Swap): void {
    if (!this.#conversation.isSecure && this.#tunnel.isPublic()) swap.checkCleartext();
  }

  async #upgrade(exchange: Exchange, outbound: Outbound, underWay: UnderWay, swap: Swap): Promise<boolean> {
    const { relayWebSocket } = await import("./websocket.ts");
    const { mask } = outbound;
    // An extension, such as compression, would hide what frames hold.
    const readsFrames = !underWay.isOpaque || mask !== null;
    const headers = readsFrames ? without(outbound.headers, [EXTENSIONS]) : outbound.headers;
    const agreed = await exchange.forward({ ...outbound, headers });
    if (!agreed) return false;
    const { server, response } = agreed;
    if (readsFrames && valuesOf(paired(response.rawHeaders), EXTENSIONS).length > 0) {
      server.destroy();
      throw new Refusal("upstream_failed", "The server chose a WebSocket extension that it was not offered");
    }
    exchange.client.write(interimHead(response, mask, WEBSOCKET_UPGRADE), "latin1");
    this.#amendSubject({ method: WEBSOCKET_TEXT });
    relayWebSocket(exchange.client, server, {
      mask,
      screen: underWay.isOpaque ? null : this.#screen(underWay, swap),
      hold: this.#tunnel.hold,
      onRefusal: (error) => this.#conversation.recordFailure(error),
    });
    return true;
  }

  #screen(underWay: UnderWay, swap: Swap): (message: Buffer, isBinary: boolean) => Buffer {
    let hasRecordedAllow = false;
    return (message, isBinary) => {
      const { routed } = underWay;
      const verdict = routed.judgesMessages
        ? judgeMessage(routed, isBinary ? { binary: true } : { text: message.toString() })
        : null;
      if (verdict?.verdict === "deny") throw new Denied(verdict);
      const outbound = routed.endpoint?.rewriteWebSocket && !isBinary ? swap.message(message) : message;
      this.#checkCleartext(swap);
      if (verdict && (verdict.verdict === "audit" || verdict.calls?.length || !hasRecordedAllow))
        this.#conversation.record(verdict);
      hasRecordedAllow ||= verdict?.verdict === "allow";
      return outbound;
    };
  }
}

export function inspect(tunnel: Tunnel, context: { secrets: Secrets; certificates: Certificates }): Carriage {
  return new Inspection(tunnel, context.secrets, context.certificates);
}
