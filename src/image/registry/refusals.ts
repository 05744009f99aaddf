// A status that was not the one hoped for, in words.
import { HoldfastError } from "../../api/errors.ts";
import { fieldsOf, listOf, parseJson, textOf } from "../../support/json.ts";
import { quoted } from "../../support/text.ts";
import { Setback } from "./retry.ts";
import type { Reply } from "./transport.ts";

export const UNAUTHORIZED = 401;
export const FORBIDDEN = 403;
export const NOT_FOUND = 404;
const REQUEST_TIMEOUT = 408;
const TOO_MANY_REQUESTS = 429;
const NOT_IMPLEMENTED = 501;

/** What a registry gave as its reason, to follow a sentence. It may repeat what it was sent, so that is blanked. */
export function reasonIn(body: Buffer, secrets: Iterable<string>): string {
  const { code, message } = fieldsOf(listOf(fieldsOf(parseJson(body)).errors)[0]);
  let reason = textOf(message) || textOf(code);
  for (const secret of secrets) reason = reason.replaceAll(secret, "…");
  return reason && ` It said ${quoted(reason.replace(/\?\S+/g, "?…"))}.`;
}

/** Retry-After is in seconds, or a date. */
function waitIn({ header }: Reply): number {
  const value = header("retry-after") ?? "";
  return (/^\d+$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now()) || 0;
}

/** `action` completes "when asked to …". */
export function statusFailure(reply: Reply, action: string, reason = ""): HoldfastError {
  const { status, url } = reply;
  const waitMs = waitIn(reply);
  const when = waitMs > 0 ? `in ${Math.ceil(waitMs / 1000)} s` : "later";
  if (status === TOO_MANY_REQUESTS) {
    const advice = `Try again ${when}, sign in with \`docker login\`, or name a mirror in HOLDFAST_REGISTRY_MIRRORS`;
    return new Setback(`The rate limit of ${url.host} has been reached.${reason} ${advice}.`, waitMs);
  }
  const answered = `${url.host} answered with status ${status} when asked to ${action}.${reason}`;
  const mayPass = status === REQUEST_TIMEOUT || (status >= 500 && status !== NOT_IMPLEMENTED);
  return mayPass ? new Setback(`${answered} Try again ${when}.`, waitMs) : new HoldfastError("protocol", answered);
}
