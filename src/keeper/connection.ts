import type { Duplex } from "node:stream";
import { HoldfastError } from "../api/errors.ts";
import type { BoxStats } from "../api/limits.ts";
import type { ProcessInfo } from "../api/types.ts";
import { deferred, ignore } from "../support/async.ts";
import { errorCode } from "../support/failures.ts";
import {
  type Command,
  type KeeperState,
  type Revision,
  readProcesses,
  readRefusal,
  readState,
  readUsage,
  writeCommand,
  writeRevision,
} from "./messages.ts";
import { INPUT_WINDOW_BYTES, Phase, PROTOCOL_VERSION, Reply, Request, Right } from "./protocol.ts";
import { type Frame, FrameDecoder, protocolError, Reader, Writer } from "./wire.ts";

// The input windows of as many processes as a keeper takes.
const MAX_UNSENT_BYTES = 1024 * INPUT_WINDOW_BYTES;
// However small, each holds a few hundred bytes. A keeper that reads at all is never behind by a tenth of this.
const MAX_UNSENT_FRAMES = 262_144;

/** Every other request that is answered at all gets DONE. */
const REPLY_TO: Record<number, number> = {
  [Request.hello]: Reply.welcome,
  [Request.status]: Reply.state,
  [Request.start]: Reply.state,
  [Request.stop]: Reply.state,
  [Request.pause]: Reply.state,
  [Request.resume]: Reply.state,
  [Request.list]: Reply.processes,
  [Request.revise]: Reply.revised,
  [Request.freeze]: Reply.frozen,
  [Request.measure]: Reply.usage,
  [Request.census]: Reply.session,
};

/** The byte stream broke. That says nothing of the box, which has to be looked at again. */
export class LinkLost extends HoldfastError {
  constructor() {
    super("unavailable", "The connection to the box was lost. Check its status, and try again.");
  }
}

export interface Channel {
  /** May throw, which closes the connection with that error. */
  onFrame(frame: Frame): void;
  onClose(error: Error): void;
}

/** A box held still, for as long as the connection lasts. */
export interface Freeze {
  /** Whether one of its processes has a file mapped for writing. */
  mapsFiles: boolean;
  /** Resolves to whether the box was still until now. */
  thaw(): Promise<boolean>;
}

/** Sockets have these; other streams need not. */
type Transport = Duplex & { ref?(): unknown; unref?(): unknown };

/**
 * Many channels to one keeper, over any byte stream. It always reads, since credit bounds what can arrive, and it
 * keeps Node alive only while a channel is open.
 */
export class KeeperConnection {
  readonly #stream: Transport;
  readonly #keepsAlive: boolean;
  readonly #channels = new Map<number, Channel>();
  readonly #ended = deferred<KeeperState | undefined>();
  readonly #closed = deferred<void>();
  #lastChannel = 0;
  #unsentFrames = 0;
  readonly #onSent = () => void this.#unsentFrames--;
  #welcomed = false;
  #watched = false;
  #failure: Error | undefined;
  /** The last that the keeper has said. */
  state: KeeperState | undefined;

  constructor(
    stream: Transport,
    rights: number = Right.observe | Right.use | Right.manage,
    { keepsAlive = true } = {},
  ) {
    this.#stream = stream;
    this.#keepsAlive = keepsAlive;
    const decoder = new FrameDecoder();
    stream.on("data", (chunk: Buffer) => {
      try {
        for (const frame of decoder.decode(chunk)) this.#receive(frame);
      } catch (error) {
        this.close(error as Error);
      }
    });
    stream.on("error", ignore).on("close", () => this.close());
    stream.on("end", () => this.close());
    stream.resume().unref?.();
    this.send(0, Request.hello, new Writer().u32(PROTOCOL_VERSION).u32(rights));
  }

  get isOpen(): boolean {
    return !this.#failure;
  }

  /** Whether closing it would disturb nobody. */
  get isIdle(): boolean {
    return this.#channels.size === 0 && !this.#watched;
  }

  get closed(): Promise<void> {
    return this.#closed.promise;
  }

  /** Resolves with the box's last state, or with undefined if the connection closes first. */
  ended(): Promise<KeeperState | undefined> {
    this.#watched = true;
    return this.#ended.promise;
  }

  #receive(frame: Frame): void {
    if (frame.type === Reply.welcome) {
      this.#welcomed = new Reader(frame.parts).u32() >= 1;
    } else if (!this.#welcomed) {
      throw protocolError("no greeting");
    } else if (frame.type === Reply.state) {
      this.state = readState(new Reader(frame.parts));
      if (this.state.phase === Phase.ended) this.#ended.resolve(this.state);
    }
    this.#channels.get(frame.channel)?.onFrame(frame);
  }

  /** Throws if the connection has closed. */
  openChannel(channel: Channel): number {
    if (this.#failure) throw this.#failure;
    do this.#lastChannel = (this.#lastChannel % 0xffffffff) + 1;
    while (this.#channels.has(this.#lastChannel));
    if (this.#channels.size === 0 && this.#keepsAlive) this.#stream.ref?.();
    this.#channels.set(this.#lastChannel, channel);
    return this.#lastChannel;
  }

  /** For a relay's refusal, which comes beside the keeper's frames. */
  refuseChannel(id: number, error: Error): void {
    const channel = this.#channels.get(id);
    this.closeChannel(id);
    channel?.onClose(error);
  }

  closeChannel(id: number): void {
    if (this.#channels.delete(id) && this.#channels.size === 0) this.#stream.unref?.();
  }

  send(channel: number, type: number, payload: Writer = new Writer()): void {
    const frame = payload.frame(channel, type);
    if (this.#stream.writableLength > MAX_UNSENT_BYTES || ++this.#unsentFrames > MAX_UNSENT_FRAMES)
      this.close(protocolError("frames, but has stopped reading"));
    if (!this.#failure) this.#stream.write(frame, this.#onSent);
  }

  /** One frame out, and one back. */
  async request(type: number, payload?: Writer): Promise<Reader> {
    const { channel, reader } = await this.#begin(type, payload);
    this.closeChannel(channel);
    return reader;
  }

  /** Like `request`, but a reply that is no refusal leaves the channel open. */
  async #begin(type: number, payload?: Writer): Promise<{ channel: number; reader: Reader }> {
    const reply = deferred<Frame>();
    const channel = this.openChannel({ onFrame: reply.resolve, onClose: reply.reject });
    try {
      this.send(channel, type, payload);
      const frame = await reply.promise;
      if (frame.type === Reply.error) throw readRefusal(new Reader(frame.parts));
      // The host holds a guest's keeper to what it says in the right frames, so no other may pass for one.
      if (frame.type !== (REPLY_TO[type] ?? Reply.done)) throw protocolError("the wrong kind of reply");
      return { channel, reader: new Reader(frame.parts) };
    } catch (error) {
      this.closeChannel(channel);
      throw error;
    }
  }

  async status(): Promise<KeeperState> {
    return readState(await this.request(Request.status));
  }

  /** Runs the main command, unless that has been done. */
  async start(command: Command): Promise<KeeperState> {
    return readState(await this.request(Request.start, writeCommand(new Writer(), command)));
  }

  async stop(graceMs: number): Promise<KeeperState> {
    return readState(await this.request(Request.stop, new Writer().u32(graceMs)));
  }

  /** Resolves once nothing in the box runs. */
  async pause(): Promise<KeeperState> {
    return readState(await this.request(Request.pause));
  }

  async resume(): Promise<KeeperState> {
    return readState(await this.request(Request.resume));
  }

  async freeze(): Promise<Freeze> {
    const { channel, reader } = await this.#begin(Request.freeze);
    const thaw = async () => {
      try {
        await this.request(Request.thaw, new Writer().u32(channel));
        return true;
      } catch (error) {
        if (error instanceof LinkLost || errorCode(error) === "not_found") return false;
        throw error;
      } finally {
        this.closeChannel(channel);
      }
    };
    return { mapsFiles: reader.u8() !== 0, thaw };
  }

  async stats(): Promise<BoxStats> {
    return readUsage(await this.request(Request.measure));
  }

  async processes(): Promise<ProcessInfo[]> {
    return readProcesses(await this.request(Request.list));
  }

  async signal(processId: string, signal: number): Promise<void> {
    await this.request(Request.signal, new Writer().blob(processId).u32(signal));
  }

  /** Resolves once nothing goes by an earlier revision, to what the supervisor could not do of it, if anything. */
  async revise(revision: Revision): Promise<string> {
    return (await this.request(Request.revise, writeRevision(revision))).text();
  }

  /** Resolves when nothing that this term or an earlier one allowed is open, and none of them can allow more. */
  async fence(term: number, generation: number): Promise<void> {
    await this.request(Request.fence, new Writer().u64(term).u64(generation));
  }

  /** How many processes are in that one's session, itself included. */
  async census(processId: string): Promise<number> {
    return (await this.request(Request.census, new Writer().blob(processId))).u32();
  }

  /** For a Pod's keeper, which kills everything and hangs up. */
  async abort(): Promise<void> {
    await this.request(Request.abort).catch((error) => error instanceof LinkLost || Promise.reject(error));
  }

  /** For a relay: how long it outlives its last client. 0 is for ever. */
  async linger(graceMs: number): Promise<void> {
    await this.request(Request.linger, new Writer().u64(graceMs));
  }

  close(reason?: Error): void {
    if (this.#failure) return;
    const failure = reason ?? new LinkLost();
    this.#failure = failure;
    this.#stream.destroy();
    this.#ended.resolve(undefined);
    this.#closed.resolve();
    const channels = [...this.#channels.values()];
    this.#channels.clear();
    for (const channel of channels) channel.onClose(failure);
  }
}
