// The pages that the ingress answers with in place of the box's.
import { HoldfastError } from "../../api/errors.ts";
import type { Header } from "../../egress/http/headers.ts";
import type { Destination } from "./model.ts";

export class Refusal extends HoldfastError {
  readonly status: number;

  constructor(status: 400 | 401 | 403 | 502 | 503 | 504, message: string) {
    super(status === 400 ? "invalid_argument" : status < 500 ? "permission_denied" : "unavailable", message);
    this.status = status;
  }

  get page(): { headers: Header[]; body: Buffer } {
    const body = Buffer.from(`${this.message}\n`);
    const headers: Header[] = [
      ["Content-Type", "text/plain; charset=utf-8"],
      ["Content-Length", String(body.length)],
      ["X-Content-Type-Options", "nosniff"],
      ["Cache-Control", "no-store"],
    ];
    if (this.status === 401) headers.push(["WWW-Authenticate", 'Bearer realm="Holdfast preview"']);
    if (this.status === 503) headers.push(["Retry-After", "5"]);
    return { headers, body };
  }
}

/** The workspace's name is not for those who have not signed in. */
export function signInNeeded(why: string, { port }: Destination): Refusal {
  return new Refusal(
    401,
    `${why} For a link that signs you in, run:\n\n    holdfast workspace port open NAME ${port}\n\nA program can ` +
      'send "Authorization: Bearer" and a member\'s token instead.',
  );
}

export function dialFailed(error: unknown, { isPublic, port }: Destination): Refusal {
  const known = error instanceof HoldfastError ? error : null;
  const status = known?.code === "not_running" || known?.code === "limit_exceeded" ? 503 : 502;
  if (isPublic) return new Refusal(status, "This site's server is not answering. Try again later, or tell its owner.");
  const advice = `Cannot connect to port ${port}. Check that the workspace is running, and that a server listens there.`;
  return new Refusal(status, known?.message ?? advice);
}

export function badAnswer({ isPublic, port }: Destination): Refusal {
  return new Refusal(
    502,
    isPublic
      ? "This site's server gave no valid answer. Try again later, or tell its owner."
      : `The server on port ${port} gave no valid answer. Check its log, and that it speaks HTTP/1.1 without TLS.`,
  );
}
