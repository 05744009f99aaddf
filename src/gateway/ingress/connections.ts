// Connections into boxes. Each costs a process there, so they are counted, and kept a while for the next request.
import type { Duplex } from "node:stream";
import { abortable, ignore, within } from "../../support/async.ts";
import type { Destination } from "./model.ts";
import { dialFailed, Refusal } from "./refusal.ts";

const MAX_OPEN_PER_WORKSPACE = 512;
/** A browser uses six. */
const MAX_IDLE_PER_PORT = 8;
/** Below the 5 s of Node's and uvicorn's servers, so that a request seldom meets a connection that is closing. */
const IDLE_MS = 4000;
const DIAL_TIMEOUT_MS = 30_000;

interface Idle {
  port: number;
  connection: Duplex;
  /** Takes it out of the pool. */
  claim(): Duplex;
}

interface Workspace {
  /** With those that are idle, or still being dialled. */
  open: number;
  /** Oldest first. */
  idle: Set<Idle>;
}

export class Connections {
  readonly #workspaces = new Map<string, Workspace>();

  /** The one last used, since that is the least likely to have been closed. */
  reuse(destination: Destination): Duplex | undefined {
    return this.#idleAt(destination).at(-1)?.claim();
  }

  /** Rejects with a Refusal, or with the signal's reason. */
  async dial(destination: Destination, signal: AbortSignal): Promise<Duplex> {
    const dialling = this.#counted(destination);
    try {
      const connection = await within(DIAL_TIMEOUT_MS, abortable(dialling, signal));
      if (!connection) throw dialFailed(null, destination);
      return connection;
    } catch (error) {
      dialling.then((late) => late.destroy(), ignore);
      throw error;
    }
  }

  /** For a connection whose request and response are both complete. */
  keep(destination: Destination, connection: Duplex): void {
    const workspace = this.#workspaces.get(destination.id);
    if (!workspace || !connection.writable || this.#idleAt(destination).length >= MAX_IDLE_PER_PORT) {
      connection.destroy();
      return;
    }
    const claim = () => {
      clearTimeout(timer);
      workspace.idle.delete(idle);
      return connection.pause().off("data", drop).off("end", drop).off("close", drop);
    };
    const drop = () => void claim().destroy();
    const timer = setTimeout(drop, IDLE_MS).unref();
    const idle = { port: destination.port, connection, claim };
    workspace.idle.add(idle);
    // Bytes that come now would be taken for the next visitor's answer.
    connection.on("data", drop).on("end", drop).on("close", drop).resume();
  }

  closeIdle(): void {
    for (const { idle } of this.#workspaces.values()) for (const each of idle) each.claim().destroy();
  }

  #idleAt({ id, port }: Destination): Idle[] {
    const idle = [...(this.#workspaces.get(id)?.idle ?? [])];
    return idle.filter((each) => each.port === port && each.connection.writable);
  }

  async #counted(destination: Destination): Promise<Duplex> {
    const workspace = this.#workspaces.get(destination.id) ?? { open: 0, idle: new Set() };
    if (workspace.open >= MAX_OPEN_PER_WORKSPACE) {
      const [oldest] = workspace.idle;
      if (!oldest) {
        throw new Refusal(
          503,
          `This site has ${MAX_OPEN_PER_WORKSPACE} connections open, which is its limit. Close some, ` +
            "or try again later.",
        );
      }
      oldest.claim().destroy();
    }
    workspace.open++;
    this.#workspaces.set(destination.id, workspace);
    const uncount = () => {
      if (--workspace.open === 0) this.#workspaces.delete(destination.id);
    };
    try {
      const connection = await destination.dial();
      if (connection.destroyed) throw new Error("The connection closed at once");
      return connection.on("error", ignore).once("close", uncount);
    } catch (error) {
      uncount();
      throw dialFailed(error, destination);
    }
  }
}
