// The page's one WebSocket. It comes back by itself, and its channels with it.
import {
  BEAT_MS,
  CHANNEL_BYTES,
  type ClientMessage,
  type GatewayMessage,
  MAX_INPUT_MESSAGE_BYTES,
  PROOF_PROTOCOL_PREFIX,
  WORKBENCH_PROTOCOL,
} from "../../src/api/workbench.ts";
import { addressOf } from "../api/client.ts";
import { proof } from "../api/credentials.ts";
import { Store } from "../support/store.ts";

const SILENT_BEATS = 3;
const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 2000;
const PIECE_BYTES = MAX_INPUT_MESSAGE_BYTES - CHANNEL_BYTES;
// Past this the link is stalled, and more input would only be typed at some surprising time.
const MAX_UNSENT_BYTES = 4 * 1024 * 1024;

export type ChannelMessage = Extract<GatewayMessage, { channel: number }>;
export type News = Exclude<GatewayMessage, ChannelMessage>;

export interface Watcher {
  onMessage(message: ChannelMessage): void;
  onOutput(bytes: Uint8Array): void;
}

class Link {
  readonly status = new Store<"connecting" | "open" | "lost">("connecting");
  /** Channels end with their socket. Their watchers follow `status`, and watch again. */
  readonly #watchers = new Map<number, Watcher>();
  #lastChannel = 0;
  #socket: WebSocket | undefined;
  #silentBeats = 0;
  #pauseMs = FIRST_PAUSE_MS;
  #retry: number | undefined;
  #listener: { onNews(news: News): void; onLost(): void } | undefined;

  /** Returns what ends it. */
  start(listener: { onNews(news: News): void; onLost(): void }): () => void {
    this.#listener = listener;
    // Counted, and not timed: after a sleep, what has arrived is read before the link is judged.
    const watch = setInterval(() => this.#socket && ++this.#silentBeats > SILENT_BEATS && this.#lose(), BEAT_MS);
    addEventListener("online", this.retry);
    document.addEventListener("visibilitychange", this.retry);
    this.retry();
    return () => {
      clearInterval(watch);
      removeEventListener("online", this.retry);
      document.removeEventListener("visibilitychange", this.retry);
      this.#drop();
    };
  }

  /** Tries now, unless it is connected or trying. */
  readonly retry = (): void => {
    if (this.#socket) return;
    clearTimeout(this.#retry);
    const url = location.origin.replace(/^http/, "ws") + addressOf("workbench.connect", {}).url;
    const socket = new WebSocket(url, [WORKBENCH_PROTOCOL, PROOF_PROTOCOL_PREFIX + proof()]);
    socket.binaryType = "arraybuffer";
    socket.onmessage = ({ data }) => this.#hear(data);
    socket.onclose = () => this.#lose();
    this.#socket = socket;
    this.#silentBeats = 0;
  };

  get isOpen(): boolean {
    return this.status.get() === "open";
  }

  /** It is dropped unless the link is open. */
  send(message: ClientMessage): void {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(message));
  }

  /** Returns false, having sent none of it, if it cannot be sent now. Nothing is kept for later. */
  type(channel: number, bytes: Uint8Array): boolean {
    const socket = this.#socket;
    if (socket?.readyState !== WebSocket.OPEN || socket.bufferedAmount > MAX_UNSENT_BYTES) return false;
    for (let start = 0; start < bytes.length; start += PIECE_BYTES) {
      const piece = bytes.subarray(start, start + PIECE_BYTES);
      const message = new Uint8Array(CHANNEL_BYTES + piece.length);
      new DataView(message.buffer).setUint32(0, channel, true);
      message.set(piece, CHANNEL_BYTES);
      socket.send(message);
    }
    return true;
  }

  /** Returns the channel. */
  watch(terminal: string, watcher: Watcher): number {
    const channel = ++this.#lastChannel;
    this.#watchers.set(channel, watcher);
    this.send({ type: "watch", channel, terminal });
    return channel;
  }

  unwatch(channel: number): void {
    if (this.#watchers.delete(channel)) this.send({ type: "unwatch", channel });
  }

  #hear(data: string | ArrayBuffer): void {
    this.#silentBeats = 0;
    if (typeof data !== "string") {
      this.#watchers.get(new DataView(data).getUint32(0, true))?.onOutput(new Uint8Array(data, CHANNEL_BYTES));
      return;
    }
    const message: GatewayMessage = JSON.parse(data);
    if ("channel" in message) {
      const watcher = this.#watchers.get(message.channel);
      if (message.type === "refused" && message.ended) this.#watchers.delete(message.channel);
      watcher?.onMessage(message);
      return;
    }
    if (message.type === "hello") {
      this.#pauseMs = FIRST_PAUSE_MS;
      this.status.set("open");
    }
    this.#listener?.onNews(message);
  }

  #drop(): void {
    clearTimeout(this.#retry);
    // A dead link's socket would take minutes to say that it has closed.
    if (this.#socket) Object.assign(this.#socket, { onmessage: null, onclose: null }).close();
    this.#socket = undefined;
    this.#watchers.clear();
    this.status.set("lost");
  }

  #lose(): void {
    this.#drop();
    this.#retry = setTimeout(this.retry, this.#pauseMs * (0.5 + Math.random()));
    this.#pauseMs = Math.min(2 * this.#pauseMs, LONGEST_PAUSE_MS);
    this.#listener?.onLost();
  }
}

export const link = new Link();
