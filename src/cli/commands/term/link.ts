// One WebSocket to the workbench, on which one terminal is watched.
import type { WebSocket } from "ws";
import { HoldfastError } from "../../../api/errors.ts";
import type { TerminalSize } from "../../../api/types.ts";
import {
  BEAT_MS,
  CHANNEL_BYTES,
  type ClientMessage,
  type GatewayMessage,
  MAX_INPUT_MESSAGE_BYTES,
  WORKBENCH_VERSION,
} from "../../../api/workbench.ts";
import { deferred, ignore } from "../../../support/async.ts";
import { fieldsOf, parseJson } from "../../../support/json.ts";

const MAX_SILENT_BEATS = 3;

export interface Watcher {
  hear(message: GatewayMessage, link: Link): void;
  /** It calls `drawn` once the bytes have been taken. */
  draw(bytes: Buffer, drawn: () => void): void;
}

export class Link {
  readonly #ended = deferred<void>();
  /** It resolves when the link is lost, and rejects if there is no use in making another. */
  readonly ended = this.#ended.promise;
  readonly #webSocket: WebSocket;
  readonly #terminal: string;
  readonly #probes = new Map<number, () => void>();
  #channel = 1;
  #lastChannel = 1;
  #outputs = 0;

  constructor(webSocket: WebSocket, terminal: string, watcher: Watcher) {
    this.#webSocket = webSocket;
    this.#terminal = terminal;
    const silence = setTimeout(() => this.close(), MAX_SILENT_BEATS * BEAT_MS);
    webSocket.on("error", ignore).on("close", () => {
      clearTimeout(silence);
      this.#ended.resolve();
    });
    webSocket.on("message", (data: Buffer, isBinary) => {
      silence.refresh();
      if (!isBinary) return this.#hear(fieldsOf(parseJson(data)) as GatewayMessage, watcher);
      const channel = this.#channel;
      if (data.length < CHANNEL_BYTES || data.readUInt32LE() !== channel) return;
      const bytes = data.subarray(CHANNEL_BYTES);
      this.#outputs++;
      watcher.draw(bytes, () => this.#send({ type: "drawn", channel, bytes: bytes.length }));
    });
  }

  resize(size: TerminalSize): void {
    this.#send({ type: "resize", channel: this.#channel, ...size });
  }

  repaint(): void {
    this.#send({ type: "unwatch", channel: this.#channel });
    this.#channel = ++this.#lastChannel;
    this.#watch(this.#channel);
  }

  async type(keys: Buffer): Promise<void> {
    const channel = Buffer.alloc(CHANNEL_BYTES);
    channel.writeUInt32LE(this.#channel);
    const most = MAX_INPUT_MESSAGE_BYTES - CHANNEL_BYTES;
    for (let at = 0; at < keys.length; at += most) {
      await new Promise((sent) => this.#webSocket.send(Buffer.concat([channel, keys.subarray(at, at + most)]), sent));
    }
  }

  /**
   * Whether no more output is on its way. Screens are painted in the order that they were asked for, so one for a
   * channel of no other use comes after any that this one is owed.
   */
  async isQuiet(): Promise<boolean> {
    const [before, channel] = [this.#outputs, ++this.#lastChannel];
    const painted = deferred<void>();
    this.#probes.set(channel, painted.resolve);
    this.#watch(channel);
    await Promise.race([painted.promise, this.ended]);
    this.#send({ type: "unwatch", channel });
    return before === this.#outputs;
  }

  close(): void {
    this.#webSocket.terminate();
  }

  #send(message: ClientMessage): void {
    this.#webSocket.send(JSON.stringify(message), ignore);
  }

  #watch(channel: number): void {
    this.#send({ type: "watch", channel, terminal: this.#terminal });
  }

  #hear(message: GatewayMessage, watcher: Watcher): void {
    if (message.type === "hello" && message.version !== WORKBENCH_VERSION) {
      this.#ended.reject(new HoldfastError("unsupported", "The gateway is of another release. Use the same one here."));
    } else if (message.type === "refused" && message.ended) {
      this.#ended.reject(new HoldfastError(message.error.code, message.error.message));
    } else if (message.type === "hello") {
      this.#watch(this.#channel);
    } else if ("channel" in message && message.channel !== this.#channel) {
      this.#probes.get(message.channel)?.();
    } else {
      watcher.hear(message, this);
    }
  }
}
