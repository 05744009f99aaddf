// The replies that the box gets from Holdfast itself, in place of a server's.

import { STATUS_CODES } from "node:http";
import type { DenialCode } from "../../api/network.ts";
import type { Denial } from "../../policy/verdicts.ts";
import { hostAndPort } from "../../support/text.ts";
import { percentEncoded } from "../secrets/spellings.ts";
import type { Decision, Tunnel } from "../tunnel.ts";

const FORBIDDEN = 403;
const STATUSES: Partial<Record<DenialCode, number>> = { upstream_failed: 502, credential_unavailable: 500 };

export interface Subject {
  method: string;
  path: string;
  protocol?: string | null;
}

/** Thrown to end a request. Its message goes to the box and to the log, so it must hold no secret and no query. */
export class Refusal extends Error {
  readonly reason: DenialCode;
  /** If it is not the reason's usual one. */
  readonly status: number | undefined;

  constructor(reason: DenialCode, detail: string, status?: number) {
    super(detail);
    this.reason = reason;
    this.status = status;
  }
}

export function noRoomToHold(): Refusal {
  return new Refusal("limit_exceeded", "The box has too much data waiting to be inspected", 429);
}

/** A whole response, after which the connection is to close. A denial by no entry names the connection's own. */
export function refusalResponse(
  tunnel: Tunnel,
  denial: Denial & Pick<Decision, "calls">,
  request?: Subject,
  status = STATUSES[denial.reason] ?? FORBIDDEN,
): Buffer {
  const policy = denial.rule ?? tunnel.passage().rule;
  const body = `${JSON.stringify({
    error: denial.reason,
    policy,
    rule: request ? `${request.method} ${request.path}` : `CONNECT ${hostAndPort(tunnel.host, tunnel.port)}`,
    detail: denial.detail,
    // OpenShell's name for the detail of these two.
    message: denial.reason.startsWith("credential_") ? denial.detail : undefined,
    layer: "l7",
    protocol: request?.protocol ?? null,
    method: request?.method ?? null,
    path: request?.path ?? null,
    host: tunnel.host,
    port: tunnel.port,
    binary: tunnel.program,
    calls: denial.calls,
  })}\n`;
  const lines = [
    `HTTP/1.1 ${status} ${STATUS_CODES[status]}`,
    "Content-Type: application/json",
    `Content-Length: ${Buffer.byteLength(body)}`,
    `X-Holdfast-Policy: ${percentEncoded(policy)}`,
    "Connection: close",
    "",
    request?.method === "HEAD" ? "" : body,
  ];
  return Buffer.from(lines.join("\r\n"));
}
