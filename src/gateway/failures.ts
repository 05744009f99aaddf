// How a call fails, whichever face it came by.
import { HoldfastError } from "../api/errors.ts";
import { logFailure } from "../support/log.ts";

export const CALLER_LEFT = new HoldfastError("closed", "The caller has gone.");

export class RateLimited extends HoldfastError {
  readonly waitMs: number;

  constructor(waitMs: number) {
    super("rate_limited", `Too many requests. Wait ${Math.ceil(waitMs / 1000)} s, and send them more slowly.`);
    this.waitMs = waitMs;
  }
}

/** What a caller is told. The cause of a fault is for the log alone. */
export function presentable(error: unknown, operation: string): HoldfastError {
  if (error instanceof HoldfastError) return error;
  if ((error as Error | null)?.cause instanceof HoldfastError) return (error as Error).cause as HoldfastError;
  logFailure("fault", error, { operation });
  return new HoldfastError("internal", "The gateway failed. Try again; its log has the cause.");
}
