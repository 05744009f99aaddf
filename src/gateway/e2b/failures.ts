// Failures, as the SDK has to be told them for it to throw its own classes.
import type { ServerResponse } from "node:http";
import { type ErrorCode, HoldfastError } from "../../api/errors.ts";
import { DatabaseAway } from "../../store/postgres.ts";
import { errnoNameOf } from "../../support/failures.ts";
import { RateLimited } from "../failures.ts";
import { HttpError, STATUSES, sendJson } from "../rest/answers.ts";

// The SDK sends a create again after a 502 or a 503, so those are only for when nothing can have been done.
const OWN_STATUSES: Partial<Record<ErrorCode, number>> = {
  limit_exceeded: 429,
  unsupported: 501,
  unavailable: 500,
  closed: 500,
};

const ERRNO_STATUSES: Record<string, number> = {
  EISDIR: 400,
  ENOTDIR: 400,
  ENAMETOOLONG: 400,
  ELOOP: 400,
  EINVAL: 400,
  ENOTEMPTY: 400,
  ENOSPC: 507,
  EDQUOT: 507,
};

/** For a call into a sandbox. Later SDKs look for the words "was not found". */
export class SandboxGone extends HttpError {
  readonly sandboxId: string;

  constructor(sandboxId: string, isPaused = false) {
    const more = isPaused ? " among those that are running. It is paused: connect to it first" : "";
    super(502, isPaused ? "not_running" : "not_found", `The sandbox was not found${more}`);
    this.sandboxId = sandboxId;
  }
}

/** `what` is plural. */
export function notOffered(what: string, wayOut: string): HoldfastError {
  return new HoldfastError("unsupported", `Holdfast does not offer E2B's ${what}. ${wayOut}.`);
}

export function statusOf(error: HoldfastError): number {
  if (error instanceof HttpError) return error.status;
  if (error instanceof DatabaseAway) return 503;
  return ERRNO_STATUSES[errnoNameOf(error) ?? ""] ?? OWN_STATUSES[error.code] ?? STATUSES[error.code] ?? 500;
}

/** The SDK goes by the body's `code` more often than by the status. */
export function failureBody(error: HoldfastError): { code: number; message: string; sandboxId?: string } {
  return {
    code: statusOf(error),
    message: error.message,
    ...(error instanceof SandboxGone && { sandboxId: error.sandboxId }),
  };
}

export function sendE2bFailure(response: ServerResponse, error: HoldfastError): void {
  const body = failureBody(error);
  const headers = error instanceof RateLimited ? { "retry-after": String(Math.ceil(error.waitMs / 1000)) } : {};
  if (response.headersSent) response.destroy();
  else sendJson(response, body.code, body, headers);
}
