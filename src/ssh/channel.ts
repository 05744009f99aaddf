// One channel of an SSH connection (RFC 4254, section 5), with flow control both ways.
import { SIGNALS } from "ssh2/lib/protocol/constants.js";
import type Protocol from "ssh2/lib/protocol/Protocol.js";
import type { ChannelRequests, Peer } from "ssh2/lib/protocol/Protocol.js";
import { HoldfastError } from "../api/errors.ts";
import type { ExitStatus, StreamName } from "../api/types.ts";
import { deferred, ignore } from "../support/async.ts";
import { RequestQueue } from "./requests.ts";

/** The most that a client may send ahead of what the box has taken. Both are as in sshd. */
export const WINDOW_BYTES = 2 * 1024 * 1024;
export const PACKET_BYTES = 32 * 1024;
// Often enough that the client never waits for credit while the box keeps up.
const CREDIT_EVERY_BYTES = WINDOW_BYTES / 8;
const STDERR = 1;

export interface Wire {
  /** Does nothing once the connection is over. */
  say(message: (protocol: Protocol) => void): void;
  /** Whether data has to wait, whatever credit the client has given. */
  isCongested(): boolean;
}

export class Channel {
  readonly requests = new RequestQueue<ChannelRequests, unknown>();

  readonly #wire: Wire;
  readonly #peer: Peer;
  readonly #closed = deferred<void>();
  /** One for each caller of `send`, who waits for it. */
  readonly #outgoing: { bytes: Buffer; stream: StreamName; sent(): void }[] = [];
  #incoming: Buffer[] = [];
  #wake = ignore;
  #credit: number;
  #window = WINDOW_BYTES;
  #inputEnded = false;
  #isOpen = true;

  constructor(wire: Wire, peer: Peer) {
    this.#wire = wire;
    this.#peer = peer;
    this.#credit = peer.window;
  }

  /** Resolves when either side has closed it, or the connection is over. */
  get closed(): Promise<void> {
    return this.#closed.promise;
  }

  /** What the client sends, even if it has closed the channel since. It gets credit as this is read. */
  async *input(): AsyncGenerator<Buffer> {
    let taken = 0;
    while (this.#incoming.length > 0 || !this.#inputEnded) {
      if (this.#incoming.length === 0) {
        await new Promise<void>((resolve) => {
          this.#wake = resolve;
        });
      }
      const pieces = this.#incoming;
      this.#incoming = [];
      for (const piece of pieces) {
        yield piece;
        taken += piece.length;
        if (taken < CREDIT_EVERY_BYTES) continue;
        this.#window += taken;
        this.#say((protocol, id) => protocol.channelWindowAdjust(id, taken));
        taken = 0;
      }
    }
  }

  /** Resolves once the bytes have gone, or been dropped because the channel is closed. Calls never interleave. */
  send(bytes: Buffer, stream: StreamName = "stdout"): Promise<void> {
    return new Promise((sent) => {
      this.#outgoing.push({ bytes, stream, sent });
      this.flush();
    });
  }

  endOutput(): void {
    this.#say((protocol, id) => protocol.channelEOF(id));
  }

  /** Ends a session. A signal that SSH has no name for goes as the status that a shell would give. */
  exit({ exitCode, signal }: Pick<ExitStatus, "exitCode" | "signal">): void {
    const name = signal?.slice("SIG".length) ?? "";
    this.#say((protocol, id) =>
      Object.hasOwn(SIGNALS, name) ? protocol.exitSignal(id, name, false, "") : protocol.exitStatus(id, exitCode),
    );
    this.endOutput();
    this.close();
  }

  close(): void {
    this.#say((protocol, id) => protocol.channelClose(id));
    this.#isOpen = false;
    this.onEnd();
    this.flush();
    this.#closed.resolve();
  }

  // The rest is for the connection.

  flush(): void {
    for (let next = this.#outgoing[0]; next; next = this.#outgoing[0]) {
      while (this.#isOpen && next.bytes.length > 0) {
        if (this.#credit === 0 || this.#wire.isCongested()) return;
        const piece = next.bytes.subarray(0, Math.min(this.#credit, this.#peer.packetSize, PACKET_BYTES));
        if (next.stream === "stdout") this.#say((protocol, id) => protocol.channelData(id, piece));
        else this.#say((protocol, id) => protocol.channelExtData(id, piece, STDERR));
        this.#credit -= piece.length;
        next.bytes = next.bytes.subarray(piece.length);
      }
      this.#outgoing.shift()?.sent();
    }
  }

  onCredit(bytes: number): void {
    this.#credit += bytes;
    this.flush();
  }

  onData(bytes: Buffer): void {
    if (this.#inputEnded || bytes.length === 0) return;
    this.#window -= bytes.length;
    if (this.#window < 0) throw new HoldfastError("protocol", "The SSH client sent more than it had credit for.");
    this.#incoming.push(bytes);
    this.#wake();
  }

  onEnd(): void {
    this.#inputEnded = true;
    this.#wake();
  }

  onRequest(name: string, wantsReply: boolean, data: unknown): void {
    this.requests.add(name, data, (outcome) => {
      if (wantsReply)
        this.#say((protocol, id) => (outcome ? protocol.channelSuccess(id) : protocol.channelFailure(id)));
    });
  }

  #say(message: (protocol: Protocol, peerId: number) => void): void {
    if (this.#isOpen) this.#wire.say((protocol) => message(protocol, this.#peer.sender));
  }
}
