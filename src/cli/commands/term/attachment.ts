// A gateway's terminal as a process to have in the foreground. It makes a new link whenever one is lost.
import { EventEmitter } from "node:events";
import { PassThrough, Readable, Writable } from "node:stream";
import type { TerminalView } from "../../../api/operations/all.ts";
import type { ExitStatus, Process, TerminalSize } from "../../../api/types.ts";
import type { GatewayMessage } from "../../../api/workbench.ts";
import type { GatewayClient } from "../../../remote/client.ts";
import { deferred, ignore, sleep } from "../../../support/async.ts";
import { errorCode } from "../../../support/failures.ts";
import { ScreenModes } from "../../foreground/screen-modes.ts";
import { describePlace } from "../../gateway/places.ts";
import { Link, type Watcher } from "./link.ts";
import { exitCodeOf } from "./use.ts";

// A painted screen has all of its scrollback, and every cell may have colours of its own.
const MAX_MESSAGE_BYTES = 128 * 1024 * 1024;
const RETRY_MS = 250;
const PASSING = ["unavailable", "closed", "rate_limited"];
// A full reset would take the user's own scrollback too.
const CLEAR = "\x1b[H\x1b[2J";

export class Attachment extends EventEmitter implements Process, Watcher {
  readonly id: string;
  readonly tty = true;
  readonly dropped = { stdout: 0, stderr: 0 };
  /** It holds nothing back, so a write is over when its bytes have been taken. */
  readonly stdout = new PassThrough({ highWaterMark: 0 });
  readonly stderr = Readable.from([]);
  readonly stdin = new Writable({ write: (keys: Buffer, _, done) => void this.#type(keys).then(() => done()) });
  remark: (text: string) => void = ignore;

  readonly #client: GatewayClient;
  readonly #largest: TerminalSize | null;
  readonly #left = new AbortController();
  readonly #exit = deferred<ExitStatus>();
  readonly #firstPaint = deferred<void>();
  #terminal: TerminalView;
  /** Null until it has painted a screen. */
  #link: Link | null = null;
  #modes = new ScreenModes();
  #drawing: Promise<unknown> = Promise.resolve();
  #wantedSize: TerminalSize | undefined;
  #size: TerminalSize | undefined;
  #lastRefusal = "";

  /** With null for the largest size that the gateway takes, the terminal's size is left alone. */
  constructor(client: GatewayClient, terminal: TerminalView, largest: TerminalSize | null) {
    super();
    this.id = terminal.id;
    this.#client = client;
    this.#terminal = terminal;
    this.#largest = largest;
  }

  /** It connects, and is to be called once. */
  wait(): Promise<ExitStatus> {
    if (this.#terminal.status === "unknown") this.#note(this.#terminal, true);
    this.#keepLinked().catch(this.#exit.reject);
    return this.#exit.promise;
  }

  async resize(cols: number, rows: number): Promise<void> {
    if (!this.#largest) return;
    this.#wantedSize = {
      cols: Math.min(Math.max(cols, 2), this.#largest.cols),
      rows: Math.min(rows, this.#largest.rows),
    };
    this.#claimSize();
  }

  detach(): void {
    this.#left.abort();
    this.#link?.close();
  }

  /** Only what is typed can signal it, and its output is the gateway's to read. */
  async kill(): Promise<void> {}
  async closeOutput(): Promise<void> {}

  hear(message: GatewayMessage, link: Link): void {
    if (message.type === "screen") {
      this.#show(Buffer.from(this.#modes.restoration() + CLEAR));
      this.#modes = new ScreenModes();
      this.#size = message;
      if (!this.#link) this.#begin(link);
    } else if (message.type === "size") {
      this.#size = message;
    } else if (message.type === "terminal" && message.terminal.id === this.id) {
      this.#note(message.terminal);
    } else if (message.type === "refused" && message.error.message !== this.#lastRefusal) {
      this.#lastRefusal = message.error.message;
      this.remark(this.#lastRefusal);
    }
  }

  draw(bytes: Buffer, drawn: () => void): void {
    this.#modes.observe(bytes);
    this.#show(bytes, drawn);
  }

  #show(bytes: Buffer, drawn = ignore): void {
    if (this.stdout.writable) this.#drawing = new Promise((taken) => this.stdout.write(bytes, taken)).then(drawn);
  }

  async #keepLinked(): Promise<void> {
    const { signal } = this.#left;
    while (!signal.aborted) {
      await this.#watch().catch((error) => {
        if (!PASSING.includes(errorCode(error) ?? "")) throw error;
      });
      if (this.#link) this.remark("the link to the gateway is lost; reconnecting. What you type until then is dropped");
      this.#link = null;
      await sleep(RETRY_MS);
    }
  }

  async #watch(): Promise<void> {
    const [client, terminal, { signal }] = [this.#client, this.id, this.#left];
    // First, so that the screen is painted at this window's size.
    if (this.#wantedSize)
      await client.call("terminals.resize", { terminal, ...this.#wantedSize }, { signal }).catch(ignore);
    const options = { signal, maxPayload: MAX_MESSAGE_BYTES };
    const link = await client.socket("workbench.connect", {}, options, (socket) => new Link(socket, terminal, this));
    await link.ended.finally(() => link.close());
  }

  #begin(link: Link): void {
    this.#link = link;
    this.#firstPaint.resolve();
    this.#claimSize();
    // What came to pass before this link was not told.
    this.#client.call("terminals.get", { terminal: this.id }, { signal: this.#left.signal }).then(
      (terminal) => this.#note(terminal, this.#terminal.status !== "unknown"),
      () => link.close(),
    );
  }

  #note(terminal: TerminalView, isNewLink = false): void {
    const before = isNewLink ? "live" : this.#terminal.status;
    this.#terminal = terminal;
    const place = describePlace(terminal.place);
    if (terminal.status === "exited") this.#finish(terminal).catch(this.#exit.reject);
    else if (terminal.status === before) return;
    else if (terminal.status === "unknown")
      this.remark(`the link to the ${place} is lost; waiting for it to come back`);
    // The last remark covers a part of what the program has drawn.
    else if (this.#modes.isTaken) this.#link?.repaint();
    else this.remark(`the ${place} is back`);
  }

  /** A watcher that has fallen behind is sent the last screen only once it has caught up. */
  async #finish(terminal: TerminalView): Promise<void> {
    const link = this.#link;
    if (!link) return;
    do await this.#drawing;
    while (!(await link.isQuiet()));
    if (link !== this.#link) return;
    this.stdout.end();
    this.#exit.resolve({ exitCode: exitCodeOf(terminal), signal: null, timedOut: false });
  }

  #claimSize(): void {
    const [wanted, size] = [this.#wantedSize, this.#size];
    if (!this.#link || !wanted || (wanted.cols === size?.cols && wanted.rows === size.rows)) return;
    this.#size = wanted;
    if (this.#terminal.status === "live") this.#link.resize(wanted);
  }

  async #type(keys: Buffer): Promise<void> {
    if (this.#terminal.status !== "unknown") await this.#firstPaint.promise;
    // Of several windows on one terminal, the one that is typed in has its size.
    this.#claimSize();
    await this.#link?.type(keys);
  }
}
