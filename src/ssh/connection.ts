// The server's end of an SSH connection. ssh2 does the keys and the packets. Its own channels are not used: they cannot
// half-close or lead to an agent, and they repeat stdout when it and stderr have both had to wait for credit.
import type { Readable, Writable } from "node:stream";
import { DEFAULT_KEX } from "ssh2/lib/protocol/constants.js";
import Protocol, {
  type GlobalRequests,
  type MessageHandlers,
  type Opening,
  type Peer,
} from "ssh2/lib/protocol/Protocol.js";
import { sendPacket } from "ssh2/lib/protocol/utils.js";
import { HoldfastError } from "../api/errors.ts";
import { deferred } from "../support/async.ts";
import { errorCode, errorMessage } from "../support/failures.ts";
import { Channel, PACKET_BYTES, WINDOW_BYTES, type Wire } from "./channel.ts";
import { HOST_KEY_TYPE, type HostKey } from "./host-key.ts";
import { PacketWriter } from "./packets.ts";
import { RequestQueue } from "./requests.ts";

// OpenSSH tells only a server whose name begins so that its reader has left, and `ssh box yes | head` would never end.
const SOFTWARE = "OpenSSH_compatible_Holdfast";
// Those that Node does natively. A client would prefer ChaCha20, which ssh2 does in part with WebAssembly.
const ALGORITHMS = {
  cipher: ["aes128-gcm@openssh.com", "aes256-gcm@openssh.com"],
  mac: ["hmac-sha2-256-etm@openssh.com", "hmac-sha2-256"],
  compress: ["none"],
  lang: [],
};
// Each is a process of the keeper's, which has 1,024 for all of its clients.
const MAX_CHANNELS = 512;
const [DISCONNECT, BY_APPLICATION] = [1, 11];
const OPEN_FAILURES: Record<string, number> = { permission_denied: 1, unsupported: 3, limit_exceeded: 4 };
const CONNECT_FAILED = 2;

export interface Transport {
  input: Readable;
  output: Writable;
}

/** Resolves to what will serve the channel that the client asks for, or throws to refuse it. */
export type Opener = (opening: Opening) => Promise<(channel: Channel) => void>;

/** Asks the client for a channel. */
export type Offer = (protocol: Protocol, id: number, windowBytes: number, packetBytes: number) => void;

export class Connection implements Wire {
  readonly requests = new RequestQueue<GlobalRequests, Buffer | undefined>();

  readonly #transport: Transport;
  readonly #protocol: Protocol;
  readonly #user = deferred<string | null>();
  readonly #ended = deferred<void>();
  readonly #channels = new Map<number, Channel>();
  readonly #offers = new Map<number, (channel: Channel | null) => void>();
  #opener: Opener | undefined;
  #nextId = 0;
  #opening = 0;
  #hasKeys = false;
  #lastWords: string | undefined;
  #isOver = false;

  constructor(transport: Transport, key: HostKey) {
    const { input, output } = transport;
    this.#transport = transport;
    this.#protocol = new Protocol({
      server: true,
      ident: SOFTWARE,
      hostKeys: { [HOST_KEY_TYPE]: { type: HOST_KEY_TYPE, getPublicSSH: () => key.publicKey, sign: key.sign } },
      offer: { kex: DEFAULT_KEX, serverHostKey: [HOST_KEY_TYPE], cs: ALGORITHMS, sc: ALGORITHMS },
      onWrite: (bytes) => void output.write(bytes),
      onError: (error) => this.#fail(error),
      onHandshakeComplete: () => {
        this.#hasKeys = true;
      },
      messageHandlers: this.#handlers(),
    });
    this.#protocol.start();
    input.on("data", (bytes: Buffer) => this.#guarded(() => this.#protocol.parse(bytes, 0, bytes.length)));
    for (const event of ["end", "error"]) input.on(event, () => this.#finish());
    output.on("error", () => this.#finish());
    output.on("drain", () => {
      for (const channel of this.#channels.values()) channel.flush();
    });
  }

  /** The name that the client logs in with, or null if it leaves first. */
  get user(): Promise<string | null> {
    return this.#user.promise;
  }

  /** Rejects if the client broke the protocol. */
  get ended(): Promise<void> {
    return this.#ended.promise;
  }

  /** Lets the client in. It is asked for no proof, as it started this process itself. */
  admit(opener: Opener): void {
    this.#opener = opener;
    this.say((protocol) => protocol.authSuccess());
  }

  /** Resolves to null if the client refuses, or there is no room for another channel. */
  offer(offer: Offer): Promise<Channel | null> {
    return new Promise((resolve) => {
      if (this.#isOver || this.#isFull()) return resolve(null);
      const id = this.#nextId++;
      this.#offers.set(id, resolve);
      this.say((protocol) => offer(protocol, id, WINDOW_BYTES, PACKET_BYTES));
    });
  }

  /** Disconnects once the channels that are open have had their say. */
  endWhenIdle(why: string): void {
    this.#lastWords = why;
    if (this.#channels.size === 0) this.disconnect(why);
  }

  /** The client shows `why`. Returns false if it has gone already. */
  disconnect(why: string): boolean {
    if (this.#isOver) return false;
    // ssh2's own call for this takes no text.
    const payload = new PacketWriter().u8(DISCONNECT).u32(BY_APPLICATION).string(why).string("en").bytes();
    this.say((protocol) => {
      const { write } = protocol._packetRW;
      const packet = write.alloc(payload.length, true);
      packet.set(payload, write.allocStartKEX);
      sendPacket(protocol, packet, true);
    });
    this.#finish();
    return true;
  }

  say(message: (protocol: Protocol) => void): void {
    // A packet is several writes, and the client would wake for each.
    this.#transport.output.cork();
    this.#guarded(() => message(this.#protocol));
    this.#transport.output.uncork();
  }

  isCongested(): boolean {
    return this.#transport.output.writableNeedDrain;
  }

  #handlers(): MessageHandlers {
    return {
      DISCONNECT: () => this.#finish(),
      SERVICE_REQUEST: (protocol, name) => {
        if (!this.#hasKeys || name !== "ssh-userauth") throw new Error("it asked for a service out of turn");
        protocol.serviceAccept(name);
      },
      USERAUTH_REQUEST: (_, user) => this.#user.resolve(user),
      GLOBAL_REQUEST: (_, name, wantsReply, data) =>
        this.requests.add(name, data, (outcome) => {
          if (!wantsReply) return;
          this.say((protocol) => (outcome ? protocol.requestSuccess(outcome.answer) : protocol.requestFailure()));
        }),
      CHANNEL_OPEN: (_, opening) => void this.#open(opening),
      CHANNEL_OPEN_CONFIRMATION: (_, peer) => this.#takeOffer(peer.recipient)?.(this.#add(peer.recipient, peer)),
      CHANNEL_OPEN_FAILURE: (_, id) => this.#takeOffer(id)?.(null),
      CHANNEL_DATA: (_, id, bytes) => this.#channels.get(id)?.onData(bytes),
      CHANNEL_WINDOW_ADJUST: (_, id, bytes) => this.#channels.get(id)?.onCredit(bytes),
      CHANNEL_REQUEST: (_, id, name, wantsReply, data) => this.#channels.get(id)?.onRequest(name, wantsReply, data),
      CHANNEL_EOF: (_, id) => this.#channels.get(id)?.onEnd(),
      CHANNEL_CLOSE: (_, id) => {
        this.#channels.get(id)?.close();
        this.#channels.delete(id);
        if (this.#lastWords) this.endWhenIdle(this.#lastWords);
      },
    };
  }

  #isFull(): boolean {
    return this.#channels.size + this.#offers.size + this.#opening >= MAX_CHANNELS;
  }

  #takeOffer(id: number): ((channel: Channel | null) => void) | undefined {
    const settle = this.#offers.get(id);
    this.#offers.delete(id);
    return settle;
  }

  #add(id: number, peer: Peer): Channel {
    const channel = new Channel(this, peer);
    if (this.#isOver) channel.close();
    else this.#channels.set(id, channel);
    return channel;
  }

  async #open(opening: Opening): Promise<void> {
    try {
      if (!this.#opener) throw new HoldfastError("permission_denied", "Log in first.");
      if (this.#isFull()) {
        throw new HoldfastError("limit_exceeded", `${MAX_CHANNELS} channels are open. Close some, or connect again.`);
      }
      this.#opening++;
      const serve = await this.#opener(opening).finally(() => this.#opening--);
      const id = this.#nextId++;
      this.say((protocol) => protocol.channelOpenConfirm(opening.sender, id, WINDOW_BYTES, PACKET_BYTES));
      serve(this.#add(id, opening));
    } catch (error) {
      const reason = OPEN_FAILURES[errorCode(error) ?? ""] ?? CONNECT_FAILED;
      this.say((protocol) => protocol.channelOpenFail(opening.sender, reason, errorMessage(error)));
    }
  }

  #guarded(step: () => void): void {
    try {
      if (!this.#isOver) step();
    } catch (error) {
      this.#fail(error);
    }
  }

  #fail(cause: unknown): void {
    const message = `Cannot go on with the SSH client: ${errorMessage(cause)}. Connect as ssh-config says.`;
    this.#ended.reject(cause instanceof HoldfastError ? cause : new HoldfastError("protocol", message, { cause }));
    this.#finish();
  }

  #finish(): void {
    this.#isOver = true;
    for (const channel of this.#channels.values()) channel.close();
    for (const settle of this.#offers.values()) settle(null);
    this.#user.resolve(null);
    this.#ended.resolve();
  }
}
