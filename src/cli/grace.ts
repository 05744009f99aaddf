import type { StopOptions } from "../api/types.ts";
import { parseDuration } from "../support/durations.ts";
import type { Values } from "./command.ts";

export const GRACE_FLAGS = {
  grace: { value: "DURATION", help: "How long between TERM and KILL (default: 10s)" },
  timeout: { short: "t", value: "SECONDS", help: "The same, as Docker spells it" },
} as const;

export function stopOptions({ grace, timeout }: Values<typeof GRACE_FLAGS>): StopOptions {
  if (grace !== undefined) return { graceMs: parseDuration(grace, "--grace") };
  return timeout === undefined ? {} : { graceMs: parseDuration(timeout.replace(/^\d+$/, "$&s"), "--timeout") };
}
