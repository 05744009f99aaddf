// One client's view of one terminal: a picture, and then its output. A client that falls behind holds nothing up and
// is queued nothing. It gets a new picture once it has caught up. In a flood it gets only pictures, which are far
// less to draw than lines that scroll by unseen.
import type { TerminalSize } from "../../api/types.ts";
import type { Terminal } from "../../hosts/terminals/terminal.ts";
import { ignore } from "../../support/async.ts";

// Beyond its picture. A browser draws this much in about a tenth of a second.
const MAX_UNDRAWN_BYTES = 256 * 1024;

export interface Outlet {
  /** Whether the connection has more waiting than it should, whatever the client says that it has drawn. */
  isCrowded(): boolean;
  tell(type: "screen" | "size", size: TerminalSize): void;
  show(bytes: Buffer): void;
}

export class Pane {
  readonly #terminal: Terminal;
  readonly #outlet: Outlet;
  /** While a picture is being taken: what has happened since. */
  #backlog: (Buffer | TerminalSize)[] | undefined;
  #isBehind = true;
  #isOver = false;
  #undrawn = 0;
  #allowance = 0;
  readonly #onEvent = (event: Buffer | TerminalSize): void => this.#pass(event);
  readonly #onReset = (): void => {
    this.#isBehind = true;
    this.catchUp();
  };

  constructor(terminal: Terminal, outlet: Outlet) {
    this.#terminal = terminal.on("output", this.#onEvent).on("size", this.#onEvent).on("reset", this.#onReset);
    this.#outlet = outlet;
    this.catchUp();
  }

  drawn(bytes: number): void {
    this.#undrawn = Math.max(0, this.#undrawn - bytes);
    this.#allowance = Math.max(0, this.#allowance - bytes);
    this.catchUp();
  }

  /** Sends a new picture, if one is owed and the client is ready for it. */
  catchUp(): void {
    const isOwed = this.#isBehind && !this.#isOver && !this.#backlog && this.#terminal.hasPicture;
    if (isOwed && this.#undrawn === 0 && !this.#outlet.isCrowded()) void this.#paint();
  }

  close(): void {
    this.#isOver = true;
    this.#terminal.off("output", this.#onEvent).off("size", this.#onEvent).off("reset", this.#onReset);
  }

  /** The backlog is small: the terminal takes no more output until its screen has dealt with what came before. */
  async #paint(): Promise<void> {
    const backlog: (Buffer | TerminalSize)[] = [];
    [this.#backlog, this.#isBehind] = [backlog, false];
    const picture = await this.#terminal.picture().catch(ignore);
    this.#backlog = undefined;
    if (!picture || this.#isOver || this.#outlet.isCrowded()) {
      this.#isBehind = true;
      return;
    }
    const { paint, ...size } = picture;
    const bytes = Buffer.from(paint);
    this.#undrawn = this.#allowance = bytes.length;
    this.#outlet.tell("screen", size);
    this.#outlet.show(bytes);
    for (const event of backlog) this.#pass(event);
    this.catchUp();
  }

  #pass(event: Buffer | TerminalSize): void {
    this.#backlog?.push(event);
    if (this.#backlog) return;
    this.#isBehind ||= this.#undrawn - this.#allowance > MAX_UNDRAWN_BYTES || this.#outlet.isCrowded();
    this.#isBehind ||= this.#terminal.isFlooding;
    // Not at once, as the terminal has yet to give this to its screen.
    if (this.#isBehind) queueMicrotask(() => this.catchUp());
    else if (!Buffer.isBuffer(event)) this.#outlet.tell("size", event);
    else if (event.length > 0) {
      this.#undrawn += event.length;
      this.#outlet.show(event);
    }
  }
}
