// Carries a connection whose requests are judged one by one, or may be given a secret.
import { WEBSOCKET_TEXT } from "../../policy/matchers.ts";
import { judgeMessage, judgeRequest, routeRequest } from "../../policy/requests.ts";
import type { Denial, RequestHead, RequestVerdict, Routed } from "../../policy/verdicts.ts";
import type { Secrets } from "../secrets/secrets.ts";
import { bodyEncoding, type Swap } from "../secrets/swap.ts";
import type { Carriage, Certificates, Tunnel } from "../tunnel.ts";
import { CeilingCheck } from "./ceiling-check.ts";
import { Conversation, Denied, type Handler } from "./conversation.ts";
import type { Exchange, Outbound } from "./exchange.ts";
import { paired, valuesOf, WEBSOCKET_UPGRADE, without } from "./headers.ts";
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
  /** What the server gets, if secrets were put in. */
  sent: { head: RequestHead; body: Buffer | null } | null;
  /** Of the request as it was written, and as it is sent. Whoever sets a secret could spell anything with its value. */
  ceiling: { written: CeilingCheck | null; sent: CeilingCheck | null };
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
      this.#checkCeiling(underWay);
      const unheard = Object.values(underWay.ceiling).find((check) => check?.routed.judgesMessages);
      if (underWay.isOpaque && unheard) throw unheard.unread();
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
    const ceiling = body === null ? CeilingCheck.of(this.#tunnel.ceiling(), head) : null;
    const limits = [routed.maxBodyBytes, ceiling?.routed.maxBodyBytes ?? null].filter((limit) => limit !== null);
    if (limits.length > 0 && body === null) {
      const maxBytes = Math.min(Math.max(...limits), MAX_JUDGED_BODY_BYTES);
      body = await exchange.hold(maxBytes);
      if (body === null) throw ceiling && routed.maxBodyBytes === null ? ceiling.unread() : tooLong(maxBytes);
      // The policy may have changed while the body came.
      routed = this.#route(head);
    }
    const readsMessages = routed.judgesMessages || Boolean(routed.endpoint?.rewriteWebSocket);
    const isOpaque = request.isWebSocket && !readsMessages;
    const underWay: UnderWay = { routed, body, isOpaque, sent: null, ceiling: { written: null, sent: null } };
    const audited = this.#checkCeiling(underWay);
    underWay.isOpaque &&= !underWay.ceiling.written?.routed.judgesMessages;
    const verdict = verdictOn(underWay);
    this.#underWay = underWay;
    let isTakenOver = false;
    try {
      isTakenOver = await this.#carry(exchange, underWay, verdict, audited);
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

  /** Under the ceiling of the moment. Throws what that refuses, and returns what it only audits. */
  #checkCeiling(underWay: UnderWay): Denial | null {
    const { routed, body, sent, ceiling } = underWay;
    ceiling.written = CeilingCheck.of(this.#tunnel.ceiling(), routed.head);
    const asWritten = ceiling.written?.request(body);
    ceiling.sent = sent && CeilingCheck.of(this.#tunnel.ceiling(), sent.head, true);
    const asSent = ceiling.sent?.request(sent?.body ?? body);
    return asWritten ?? asSent ?? null;
  }

  /** What the ceiling audits takes the place of an allowance, and stands beside the box's own audit. */
  #record(verdict: RequestVerdict | null, audited: Denial | null): void {
    if (verdict && !(audited && verdict.verdict === "allow")) this.#conversation.record(verdict);
    if (audited) this.#conversation.record(audited);
  }

  #amendSubject(change: Partial<Subject>): void {
    const { subject } = this.#conversation;
    this.#conversation.subject = subject && { ...subject, ...change };
  }

  async #carry(
    exchange: Exchange,
    underWay: UnderWay,
    verdict: RequestVerdict,
    audited: Denial | null,
  ): Promise<boolean> {
    const { host, port } = this.#tunnel;
    const { request } = exchange;
    const swap = this.#secrets.swapFor({ host, port, path: underWay.routed.path });
    const target = swap.target(underWay.routed.query);
    const headers = swap.headers(request.headers);
    const outbound: Outbound = {
      target,
      headers,
      body: await this.#outboundBody(exchange, underWay, swap),
      tlsHost: this.#conversation.isSecure ? host : null,
      mask: this.#secrets.maskFor(host, port),
      onConnected: () => {
        this.#checkCleartext(swap);
        this.#record(verdict, auditedAsSent ?? audited);
      },
    };
    if (swap.isUsed) underWay.sent = { head: headOf({ ...request, target, headers }), body: outbound.body };
    const auditedAsSent = underWay.sent && this.#checkCeiling(underWay);
    underWay.isOpaque &&= !underWay.ceiling.sent?.routed.judgesMessages;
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
      const { routed, ceiling } = underWay;
      const audited = ceiling.written?.message(message, isBinary);
      const verdict = routed.judgesMessages
        ? judgeMessage(routed, isBinary ? { binary: true } : { text: message.toString() })
        : null;
      if (verdict?.verdict === "deny") throw new Denied(verdict);
      const outbound = routed.endpoint?.rewriteWebSocket && !isBinary ? swap.message(message) : message;
      this.#checkCleartext(swap);
      const asSent = ceiling.sent ?? (outbound.equals(message) ? null : ceiling.written);
      const auditedAsSent = asSent?.message(outbound, isBinary, true);
      const isNews = verdict?.verdict === "audit" || verdict?.calls?.length || !hasRecordedAllow;
      this.#record(isNews ? verdict : null, audited ?? auditedAsSent ?? null);
      hasRecordedAllow ||= verdict?.verdict === "allow";
      return outbound;
    };
  }
}

export function inspect(tunnel: Tunnel, context: { secrets: Secrets; certificates: Certificates }): Carriage {
  return new Inspection(tunnel, context.secrets, context.certificates);
}
