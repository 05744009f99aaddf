// Some clusters take a NetworkPolicy and do nothing about it, so each Pod is tried both ways before anything runs in it.
import { connect } from "node:net";
import { HoldfastError } from "../../../api/errors.ts";
import { sleep, within } from "../../../support/async.ts";
import type { Door } from "./address.ts";
import { askProbe } from "./errands.ts";
import { Port } from "./names.ts";

// A fence is silent, so every start waits this long for nothing. A slow network gets more.
const LEAST_SILENCE_MS = 300;
const MOST_SILENCE_MS = 6000;
const SILENCE_PER_EXCHANGE = 6;
// Some enforcers let a new Pod's traffic through until they have caught up with it.
const LAG_PATIENCE_MS = 8000;
const RETRY_MS = 250;

export interface Canary {
  /** A port of the gateway's own Pod, which admits anyone, so that only a box's own policy keeps it out. */
  address: string;
  port: number;
  /** How long an errand has just taken, handshakes and all. */
  exchangeMs: number;
}

async function connects(host: string, port: number, patienceMs: number): Promise<boolean> {
  const socket = connect({ host, port });
  const outcome = new Promise<boolean>((resolve) =>
    socket.once("connect", () => resolve(true)).on("error", () => resolve(false)),
  );
  return !!(await within(patienceMs, outcome).finally(() => socket.destroy()));
}

export async function checkFence(door: Door, { address, port, exchangeMs }: Canary): Promise<void> {
  const silenceMs = Math.min(Math.max(LEAST_SILENCE_MS, SILENCE_PER_EXCHANGE * exchangeMs), MOST_SILENCE_MS);
  for (const deadline = performance.now() + LAG_PATIENCE_MS; ; await sleep(RETRY_MS)) {
    const [getsOut, getsIn] = await Promise.all([
      askProbe(door, address, port, silenceMs),
      connects(door.address.host, Port.canary, silenceMs),
    ]);
    if (!getsOut && !getsIn) return;
    if (performance.now() < deadline) continue;
    const proof = getsOut
      ? "its Pod could connect to the gateway's"
      : "a port of its Pod that is closed could be reached";
    throw new HoldfastError(
      "unsupported",
      `The cluster does not enforce NetworkPolicy: ${proof}. Nothing was run. Its operator must use a network plugin ` +
        "that does, such as Calico or Cilium, and have no other policy that opens sandboxes' Pods.",
    );
  }
}
