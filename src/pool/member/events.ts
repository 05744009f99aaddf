// Sends a gateway the network events of boxes whose journals are in its database.
import type { NetworkEvent } from "../../api/network.ts";
import type { RouteEvents } from "../messages.ts";

// The first goes at once, so that whoever has seen a verdict's effect can find it. A flood is sent this often.
const PACE_MS = 20;
// With no gateway, or one that is behind, the oldest go past this.
const MAX_WAITING_BYTES = 16 * 1024 * 1024;
// A quarter of what a message may be.
const MAX_BATCH_BYTES = 256 * 1024;
const MAX_EVENT_BYTES = 32 * 1024;

/** False if it cannot be sent for now. */
type Send = (batch: RouteEvents) => boolean;

export class EventPost {
  readonly #send: Send;
  #waiting: { route: string; event: NetworkEvent; bytes: number }[] = [];
  #waitingBytes = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(send: Send) {
    this.#send = send;
  }

  record(route: string, whole: NetworkEvent): void {
    const sizeOf = (event: NetworkEvent) => Buffer.byteLength(JSON.stringify(event));
    const wholeBytes = sizeOf(whole);
    const event = wholeBytes > MAX_EVENT_BYTES ? { ...whole, calls: undefined } : whole;
    const bytes = event === whole ? wholeBytes : sizeOf(event);
    this.#waiting.push({ route, event, bytes });
    this.#waitingBytes += bytes;
    if (this.#waitingBytes > MAX_WAITING_BYTES) this.#forget(this.#waiting.length >> 1);
    if (!this.#timer) this.#flush();
  }

  #forget(count: number): void {
    for (const { bytes } of this.#waiting.splice(0, count)) this.#waitingBytes -= bytes;
  }

  #flush(): void {
    this.#timer = undefined;
    if (this.#waiting.length === 0) return;
    const batch: RouteEvents = {};
    let [count, bytes] = [0, 0];
    for (const each of this.#waiting) {
      bytes += each.bytes;
      if (count > 0 && bytes > MAX_BATCH_BYTES) break;
      batch[each.route] ??= [];
      batch[each.route]?.push({ ...each.event });
      count++;
    }
    if (this.#send(batch)) this.#forget(count);
    this.#timer = setTimeout(() => this.#flush(), PACE_MS).unref();
  }
}
