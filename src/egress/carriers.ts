// Streams to one box's keeper, each to become a connection. One is kept ready, so that a program need not wait for it.
import type { Socket } from "node:net";
import { ignore } from "../support/async.ts";

export class Carriers {
  readonly #dial: () => Promise<Socket | null>;
  #spare: Promise<Socket | null> | undefined;
  #isClosed = false;

  constructor(dial: () => Promise<Socket | null>) {
    this.#dial = dial;
  }

  /** Half-open and unreferenced. Null if the box has gone. */
  async take(): Promise<Socket | null> {
    const spare = this.#spare;
    this.#spare = undefined;
    const ready = await spare?.catch(ignore);
    if (ready?.readable && ready.writable) return ready;
    ready?.destroy();
    return this.#open();
  }

  /** For when there is a moment to spare. */
  refill(): void {
    if (this.#isClosed || this.#spare) return;
    this.#spare = this.#open();
    this.#spare.catch(ignore);
  }

  close(): void {
    this.#isClosed = true;
    this.#spare?.then((socket) => socket?.destroy(), ignore);
  }

  async #open(): Promise<Socket | null> {
    const socket = await this.#dial();
    return socket && Object.assign(socket.on("error", ignore).unref(), { allowHalfOpen: true });
  }
}
