// The part of ssh2 that is used: its transport. That is not its public face, so package.json names one version.

declare module "ssh2/lib/protocol/Protocol.js" {
  /** What the client says of a channel that it opens or accepts. */
  export interface Peer {
    sender: number;
    window: number;
    packetSize: number;
  }

  export interface Opening extends Peer {
    type: string;
    data: { destIP?: string; destPort?: number; socketPath?: string };
  }

  /** The data of each kind of channel request. Any other kind has bytes or null. */
  export interface ChannelRequests {
    "pty-req": { term: string; cols: number; rows: number };
    "window-change": { cols: number; rows: number };
    env: { name: string; value: string };
    shell: null;
    exec: string;
    subsystem: string;
    signal: string;
    "auth-agent-req@openssh.com": null;
    "eow@openssh.com": null;
  }

  export interface GlobalRequests {
    "tcpip-forward": { bindAddr: string; bindPort: number };
    "cancel-tcpip-forward": { bindAddr: string; bindPort: number };
    "streamlocal-forward@openssh.com": { socketPath: string };
    "cancel-streamlocal-forward@openssh.com": { socketPath: string };
  }

  export interface MessageHandlers {
    DISCONNECT(protocol: Protocol): void;
    SERVICE_REQUEST(protocol: Protocol, name: string): void;
    USERAUTH_REQUEST(protocol: Protocol, user: string): void;
    GLOBAL_REQUEST(protocol: Protocol, name: string, wantsReply: boolean, data: unknown): void;
    CHANNEL_OPEN(protocol: Protocol, opening: Opening): void;
    CHANNEL_OPEN_CONFIRMATION(protocol: Protocol, peer: Peer & { recipient: number }): void;
    CHANNEL_OPEN_FAILURE(protocol: Protocol, id: number): void;
    CHANNEL_DATA(protocol: Protocol, id: number, bytes: Buffer): void;
    CHANNEL_WINDOW_ADJUST(protocol: Protocol, id: number, bytes: number): void;
    CHANNEL_REQUEST(protocol: Protocol, id: number, name: string, wantsReply: boolean, data: unknown): void;
    CHANNEL_EOF(protocol: Protocol, id: number): void;
    CHANNEL_CLOSE(protocol: Protocol, id: number): void;
  }

  interface Algorithms {
    cipher: string[];
    mac: string[];
    compress: string[];
    lang: string[];
  }

  export default class Protocol {
    constructor(config: {
      server: true;
      ident: string;
      hostKeys: Record<string, { type: string; getPublicSSH(): Buffer; sign(data: Buffer): Buffer }>;
      offer: { kex: string[]; serverHostKey: string[]; cs: Algorithms; sc: Algorithms };
      onWrite(bytes: Buffer): void;
      onError(error: Error): void;
      onHandshakeComplete(): void;
      messageHandlers: MessageHandlers;
    });
    readonly _packetRW: { write: { allocStartKEX: number; alloc(payloadBytes: number, force: true): Buffer } };
    start(): void;
    parse(bytes: Buffer, start: number, end: number): void;
    serviceAccept(name: string): void;
    authSuccess(): void;
    requestSuccess(data?: Buffer): void;
    requestFailure(): void;
    channelOpenConfirm(peerId: number, id: number, window: number, packetSize: number): void;
    channelOpenFail(peerId: number, reason: number, description: string): void;
    channelData(peerId: number, bytes: Buffer): void;
    channelExtData(peerId: number, bytes: Buffer, type: number): void;
    channelWindowAdjust(peerId: number, bytes: number): void;
    channelSuccess(peerId: number): void;
    channelFailure(peerId: number): void;
    channelEOF(peerId: number): void;
    channelClose(peerId: number): void;
    exitStatus(peerId: number, status: number): void;
    exitSignal(peerId: number, name: string, coreDumped: boolean, message: string): void;
    forwardedTcpip(
      id: number,
      window: number,
      packetSize: number,
      ends: { boundAddr: string; boundPort: number; remoteAddr: string; remotePort: number },
    ): void;
    openssh_forwardedStreamLocal(id: number, window: number, packetSize: number, end: { socketPath: string }): void;
    openssh_authAgent(id: number, window: number, packetSize: number): void;
  }
}

declare module "ssh2/lib/protocol/utils.js" {
  import type Protocol from "ssh2/lib/protocol/Protocol.js";

  export function sendPacket(protocol: Protocol, packet: Buffer, evenDuringKeyExchange: true): void;
}

declare module "ssh2/lib/protocol/constants.js" {
  export const DEFAULT_KEX: string[];
  /** The signals that SSH has names for, without "SIG". */
  export const SIGNALS: Record<string, 1>;
}
