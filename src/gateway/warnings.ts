// An org's boxes share one lifecycle, and what that warns of belongs to whoever's call it is about.
import { AsyncLocalStorage } from "node:async_hooks";
import { log } from "../support/log.ts";

const listeners = new AsyncLocalStorage<{ warnings?: string[] }>();

export function warn(message: string): void {
  const warnings = listeners.getStore()?.warnings;
  if (warnings) warnings.push(message);
  else log("warn", "warning", { message });
}

export async function withWarnings<T extends object>(work: () => Promise<T>): Promise<T & { warnings: string[] }> {
  const warnings: string[] = [];
  const listener: { warnings?: string[] } = { warnings };
  try {
    return { ...(await listeners.run(listener, work)), warnings };
  } finally {
    listener.warnings = undefined; // what the work has left watching a box inherits this
  }
}
