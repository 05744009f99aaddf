// A client's connections to keepers, each through a WebSocket of its own.
import type { FilesLease, Named } from "../box/backend.ts";
import { Helpers } from "../box/helpers.ts";
import { KeeperConnection } from "../keeper/connection.ts";
import { killedStatus } from "../keeper/messages.ts";
import type { Remains, Route } from "../keeper/process.ts";
import { Phase, Right } from "../keeper/protocol.ts";
import { decodeTails } from "../keeper/tails.ts";
import { SharedCalls } from "../support/async.ts";
import { errorCode } from "../support/failures.ts";
import type { GatewayClient } from "./client.ts";

// The longest that a keeper will.
const HOLD_MS = 60_000;
// Each is a socket at the gateway too, and a new one takes about a millisecond and a round trip or two.
const MAX_IDLE_CONNECTIONS = 64;

function isGone(error: unknown): boolean {
  return errorCode(error) === "not_found" || errorCode(error) === "not_running";
}

export class Links {
  readonly #client: GatewayClient;
  readonly #closing: AbortSignal;
  /** By box, the one that was opened last. */
  readonly #latest = new Map<string, { generation: number; connection: KeeperConnection }>();
  readonly #all = new Set<KeeperConnection>();
  readonly #doubted = new WeakSet<KeeperConnection>();
  readonly #dialling = new SharedCalls<KeeperConnection | null>();
  readonly #helpers = new Helpers<Named>(async ({ id }) => {
    const connection = await this.#open(id);
    return { connection, gone: connection.closed };
  });

  constructor(client: GatewayClient, closing: AbortSignal) {
    this.#client = client;
    this.#closing = closing;
  }

  route({ id }: Named, generation: number): Route {
    return {
      holdMs: HOLD_MS,
      connect: () => this.#connect(id, generation),
      remains: (process) => this.#remains(id, generation, process),
    };
  }

  /** Of a keeper that this client is connected to, and that has not said that it is ending. */
  generationUp({ id }: Named): number | undefined {
    const { generation, connection } = this.#latest.get(id) ?? {};
    if (!connection?.isOpen || this.#doubted.has(connection)) return undefined;
    return (connection.state?.phase ?? Phase.running) <= Phase.running ? generation : undefined;
  }

  /** For a call that ends a generation. Its answer can overtake the keeper's word, which comes by another connection. */
  async ending<Answer>({ id }: Named, call: Promise<Answer>): Promise<Answer> {
    const answer = await call;
    const connection = this.#latest.get(id)?.connection;
    if (connection) this.#doubted.add(connection);
    return answer;
  }

  /** For a box that is not up. */
  async leaseHelper(box: Named): Promise<FilesLease> {
    return (await this.#helpers.lease(box)) as FilesLease;
  }

  closeHelpers(reason: Error): Promise<void> {
    return this.#helpers.close(reason);
  }

  close(reason: Error): void {
    for (const connection of this.#all) connection.close(reason);
  }

  async #connect(id: string, generation: number): Promise<KeeperConnection | null> {
    this.#closing.throwIfAborted();
    const known = this.#latest.get(id);
    if (known?.generation === generation && known.connection.isOpen) return known.connection;
    if (generation === 0) return null;
    return this.#dialling.run(`${id} ${generation}`, async () => {
      const connection = await this.#open(id, generation).catch((error) =>
        isGone(error) ? null : Promise.reject(error),
      );
      if (connection) this.#keep(id, generation, connection);
      return connection;
    });
  }

  async #open(sandbox: string, generation?: number): Promise<KeeperConnection> {
    const tunnel = await this.#client.tunnel({ sandbox, generation }, this.#closing);
    const connection = new KeeperConnection(tunnel, Right.observe | Right.use);
    tunnel.onRefusal = (error, channel) =>
      channel ? connection.refuseChannel(channel, error) : connection.close(error);
    this.#all.add(connection);
    void connection.closed.then(() => {
      this.#all.delete(connection);
      if (this.#latest.get(sandbox)?.connection === connection) this.#latest.delete(sandbox);
    });
    return connection;
  }

  #keep(id: string, generation: number, connection: KeeperConnection): void {
    for (const [otherId, other] of this.#latest) {
      if (this.#latest.size < MAX_IDLE_CONNECTIONS) break;
      if (other.connection.isIdle && this.#latest.delete(otherId)) other.connection.close();
    }
    this.#latest.set(id, { generation, connection });
  }

  async #remains(sandbox: string, generation: number, process: string): Promise<Remains> {
    try {
      const left = await this.#client.call(
        "commands.remains",
        { sandbox, generation, process },
        { signal: this.#closing },
      );
      return {
        exit: { exitCode: left.exit_code, signal: left.signal, timedOut: left.timed_out },
        oom: left.oom,
        output: left.output ? decodeTails(left.output) : undefined,
      };
    } catch (error) {
      if (errorCode(error) === "not_found") return { exit: killedStatus() };
      throw error;
    }
  }
}
