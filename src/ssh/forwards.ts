// What a connection forwards: into the box (-L, -D, -W), out of it (-R), and the client's agent (-A).
import { isIPv4 } from "node:net";
import type { GlobalRequests, Opening } from "ssh2/lib/protocol/Protocol.js";
import { HoldfastError } from "../api/errors.ts";
import { HOSTNAME } from "../image/system/system.ts";
import { invalid } from "../support/failures.ts";
import { quoted, randomId } from "../support/text.ts";
import type { Channel } from "./channel.ts";
import type { Connection, Offer } from "./connection.ts";
import type { Login } from "./login.ts";
import { PacketWriter } from "./packets.ts";
import type { Handlers } from "./requests.ts";
import { type BoxSocket, carry, connect, type Listener, listen, type Place } from "./sockets.ts";

// Each takes three of the keeper's 1,024 processes.
const MAX_LISTENERS = 64;
const LOOPBACK = ["127.0.0.1", "::1"];
const OWN_NAMES = ["localhost", HOSTNAME, "", "*", "0.0.0.0", "::"];

/** A policy allows hosts to programs, and a forward is no program of the box's. So it reaches only the box itself. */
export function placeInBox(host: string, port: number): { addresses: string[]; port: number } {
  if (port > 0xffff) throw invalid(`${port} is not a port. Give one up to 65535.`);
  if (OWN_NAMES.includes(host.toLowerCase())) return { addresses: LOOPBACK, port };
  if (host === "::1" || (isIPv4(host) && host.startsWith("127."))) return { addresses: [host], port };
  throw new HoldfastError("permission_denied", `A forward cannot reach ${quoted(host)}, only the box. Use localhost.`);
}

export class Forwards {
  readonly #connection: Connection;
  readonly #login: Login;
  readonly #onFailure: (error: unknown) => void;
  /** By path, or by the address that the client asked for and the port that it got. */
  readonly #listeners = new Map<string, Listener>();
  readonly #carried = new Set<Promise<void>>();
  #agent: Promise<string> | undefined;

  /** `onFailure` is told why a listener failed, which SSH has no way to tell the client. */
  constructor(connection: Connection, login: Login, onFailure: (error: unknown) => void) {
    this.#connection = connection;
    this.#login = login;
    this.#onFailure = onFailure;
  }

  readonly requests: Handlers<GlobalRequests, Buffer | undefined> = {
    "tcpip-forward": async ({ bindAddr, bindPort }) => {
      const listener: Listener = await this.#listen(
        () => placeInBox(bindAddr, bindPort),
        ({ port }) => {
          const ends = { boundAddr: bindAddr, boundPort: listener.port, remoteAddr: "127.0.0.1", remotePort: port };
          return (protocol, ...channel) => protocol.forwardedTcpip(...channel, ends);
        },
      );
      this.#listeners.set(`${bindAddr}\0${listener.port}`, listener);
      return bindPort === 0 ? new PacketWriter().u32(listener.port).bytes() : undefined;
    },
    "streamlocal-forward@openssh.com": async ({ socketPath }) => {
      await this.#listenAt(socketPath, (protocol, ...channel) =>
        protocol.openssh_forwardedStreamLocal(...channel, { socketPath }),
      );
      return undefined;
    },
    "cancel-tcpip-forward": ({ bindAddr, bindPort }) => this.#cancel(`${bindAddr}\0${bindPort}`),
    "cancel-streamlocal-forward@openssh.com": ({ socketPath }) => this.#cancel(socketPath),
  };

  async enter({ destIP = "", destPort = 0, socketPath }: Opening["data"]): Promise<(channel: Channel) => void> {
    const place = socketPath === undefined ? placeInBox(destIP, destPort) : { path: socketPath };
    const socket = await connect(this.#login, place);
    return (channel) => this.#carry(channel, socket);
  }

  /** The path of the one socket that all of this connection's sessions share. */
  agent(): Promise<string> {
    const path = `/tmp/ssh-agent-${randomId()}`;
    this.#agent ??= this.#listenAt(path, (protocol, ...channel) => protocol.openssh_authAgent(...channel)).then(
      () => path,
    );
    return this.#agent;
  }

  /** Resolves when the listeners have gone, and the box has had what the client sent. */
  async close(): Promise<void> {
    await Promise.all([...[...this.#listeners.values()].map((listener) => listener.close()), ...this.#carried]);
  }

  #carry(channel: Channel, socket: BoxSocket): void {
    const carried = carry(channel, socket).finally(() => this.#carried.delete(carried));
    this.#carried.add(carried);
  }

  async #listenAt(path: string, offer: Offer): Promise<void> {
    const listener = await this.#listen(
      () => ({ path }),
      () => offer,
    );
    this.#listeners.set(path, listener);
  }

  async #listen(place: () => Place, offerFor: (socket: BoxSocket) => Offer): Promise<Listener> {
    const onConnection = async (socket: BoxSocket) => {
      const channel = await this.#connection.offer(offerFor(socket));
      if (channel) this.#carry(channel, socket);
      else socket.worker.detach();
    };
    try {
      if (this.#listeners.size >= MAX_LISTENERS) {
        throw new HoldfastError(
          "limit_exceeded",
          `${MAX_LISTENERS} forwards lead out of the box already. Cancel some.`,
        );
      }
      return await listen(this.#login, place(), { onConnection, onFailure: this.#onFailure });
    } catch (error) {
      this.#onFailure(error);
      throw error;
    }
  }

  async #cancel(key: string): Promise<undefined> {
    const listener = this.#listeners.get(key);
    if (!listener) throw invalid("There is no such forward.");
    this.#listeners.delete(key);
    await listener.close();
  }
}
