// A host's commands, files and ports. They go over a second link, so that no transfer is ever ahead of a keystroke.
import type { Duplex } from "node:stream";
import { HoldfastError, type RunResult } from "../api/errors.ts";
import type { Files, RunOptions } from "../api/types.ts";
import { listeningPorts } from "../box/listeners.ts";
import { checked, collect } from "../keeper/collect.ts";
import { connectThrough } from "../keeper/dial.ts";
import { BoxFiles } from "../keeper/files/files.ts";
import { type FileSession, openFiles } from "../keeper/files/session.ts";
import type { Command } from "../keeper/messages.ts";
import { KeeperProcess, type Route, routeOver } from "../keeper/process.ts";
import { Pacing, Program, Stdin } from "../keeper/protocol.ts";
import { ignore, SharedCalls, within } from "../support/async.ts";
import { quoted, randomId } from "../support/text.ts";
import { homeOf, plainCommand } from "./commands.ts";
import type { Host } from "./host.ts";
import type { Machine } from "./machine.ts";
import type { Link } from "./relay/link.ts";

// It is closed once it has been found unused at two looks in a row.
const LOOK_MS = 30_000;
const LISTING_PATIENCE_MS = 10_000;
const PAST_LAST_PORT = 65_536;

/** What a relay has of the login, and does there, over one link. */
export class HostMachine implements Machine {
  readonly files: Files;
  readonly #link: Link;
  readonly #route: Route;
  readonly #where: string;

  constructor(name: string, link: Link) {
    this.#link = link;
    this.#where = `on host ${quoted(name)}`;
    this.#route = {
      ...routeOver(link.connection),
      remains: async () => {
        const what = `The link to host ${quoted(name)} was lost, so it is not known how far that got.`;
        throw new HoldfastError("unavailable", `${what} Try again once it is connected.`);
      },
    };
    this.files = new BoxFiles(homeOf(link.env), [], async () => {
      const session = this.#openFiles();
      return { session, release: async () => session.close() };
    });
  }

  async run(argv: readonly string[], options: Omit<RunOptions, "user" | "tty"> = {}): Promise<RunResult> {
    const { cwd, env, input, timeoutMs = null } = options;
    const stdin = input === undefined ? Stdin.closed : Stdin.open;
    const process = this.#spawn(plainCommand(this.#link.env, argv, { cwd, env, stdin, timeoutMs, tethered: true }));
    return checked(await collect(process, options), argv[0] ?? "", options);
  }

  /** To a port of its loopback. */
  dial(port: number, signal?: AbortSignal): Promise<Duplex> {
    const worker = this.#spawn(plainCommand({}, [String(port)], { program: Program.dial }));
    return connectThrough(worker, port, signal, this.#where);
  }

  async listeningPorts(): Promise<number[]> {
    const ports = await within(
      LISTING_PATIENCE_MS,
      listeningPorts(() => this.#openFiles(), PAST_LAST_PORT),
    );
    if (ports) return ports;
    throw new HoldfastError("unavailable", `The ports ${this.#where} were not listed within 10 s. Try again.`);
  }

  #spawn(command: Command): KeeperProcess {
    return new KeeperProcess(this.#route, { id: randomId(), pacing: Pacing.paced, command });
  }

  #openFiles(): FileSession {
    return openFiles(this.#route, plainCommand({}, ["files"], { program: Program.files }), this.#where);
  }
}

/** That link, opened when it is needed. */
export class BulkLink {
  readonly #host: Host;
  readonly #opening = new SharedCalls<Link>();
  #link: Link | undefined;
  #isWanted = false;

  constructor(host: Host) {
    this.#host = host;
    // Whatever ended the first link has most likely ended this one too, or forbids it.
    host.on("change", () => host.state.status === "connected" || this.#link?.connection.close());
  }

  async machine(): Promise<HostMachine> {
    await this.#host.link();
    this.#isWanted = true;
    const link = this.#link?.connection.isOpen ? this.#link : await this.#opening.run("", () => this.#open());
    return new HostMachine(this.#host.name, link);
  }

  async #open(): Promise<Link> {
    const { state } = this.#host;
    const link = await this.#host.openBulkLink();
    const { connection } = link;
    if (state !== this.#host.state) connection.close();
    const timer = setInterval(() => {
      if (connection.isIdle && !this.#isWanted) connection.close();
      this.#isWanted = !connection.isIdle;
    }, LOOK_MS);
    connection.closed.then(() => clearInterval(timer), ignore);
    this.#link = link;
    return link;
  }
}
