// The terms on which a gateway keeps a sandbox, as callers give them. Their bounds are the gateway's to check.
import { HoldfastError } from "../api/errors.ts";
import { parseDuration } from "../support/durations.ts";
import { invalid } from "../support/failures.ts";
import * as check from "./check.ts";

export type TermsChange = { extendMs: number } | { shared: boolean };

export function duration(value: unknown, name: string): number {
  if (typeof value === "string") return parseDuration(value, name);
  if (typeof value === "number" && Number.isFinite(value) && value >= 0) return Math.ceil(value);
  throw invalid(`${name} must be a positive number of ms, or a text such as "2h".`);
}

/** Null for no limit. */
export function idleDuration(value: unknown, name: string): number | null {
  return typeof value === "string" && /^(none|never|off)$/i.test(value.trim()) ? null : duration(value, name);
}

export const TERMS_OPTIONS = {
  expiry: duration,
  idle: idleDuration,
  onIdle: check.oneOf("remove", "stop"),
  shared: check.flag,
};

export function noGatewayError(): HoldfastError {
  return new HoldfastError(
    "unsupported",
    "Only a gateway's sandboxes have deadlines, or are shared. Sign in to one with `holdfast login`, " +
      "or use `connect()`.",
  );
}

export function refuseTerms({ expiry, idle, onIdle, shared }: check.Checked<typeof TERMS_OPTIONS>): void {
  if (shared || [expiry, idle, onIdle].some((term) => term !== undefined)) throw noGatewayError();
}
