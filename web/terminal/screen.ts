// One pane's picture of a terminal. It is drawn at the gateway's size, and it outlives the link and React's mounts.
import { FitAddon } from "@xterm/addon-fit";
import { SearchAddon } from "@xterm/addon-search";
import type { Terminal } from "@xterm/xterm";
import { MAX_COLS, MAX_ROWS } from "../../src/api/operations/terminals.ts";
import { can } from "../api/session.ts";
import { isInUse } from "../layout/stored.ts";
import { type ChannelMessage, link } from "../live/link.ts";
import { terminalWith } from "../live/terminals.ts";
import { Store } from "../support/store.ts";
import { toast, toastError } from "../ui/kit.ts";
import { openEmulator, preferredOptions } from "./emulator.ts";

// Gives up any sequence that was cut short, resets, and shows the cursor, which a reset alone does not.
const RESET = "\x18\x1bc\x1b[?25h";
// A program redraws for each size that it is given, so a drag tells it only of those that it rests at.
const RESIZE_REST_MS = 60;
const REWATCH_MS = 2000;
const MAX_EARLY_BYTES = 4096;

interface Size {
  cols: number;
  rows: number;
}

export class Screen {
  readonly element = Object.assign(document.createElement("div"), { className: "screen" });
  readonly search = new SearchAddon();
  readonly emulator: Terminal;
  /** Why the gateway will not show it. */
  readonly refusal = new Store<string | undefined>(undefined);
  /** It has a size other than the one that would fill its pane. */
  readonly isMisfit = new Store(false);
  readonly #fit = new FitAddon();
  readonly #observer = new ResizeObserver(() => this.#onRoomChanged());
  #terminal: string | undefined;
  #channel: number | undefined;
  /** The gateway's, once it has told it on this channel. */
  #size: Size | undefined;
  #room: Size | undefined;
  /** It has asked for a size, and not yet heard of one. */
  #isAsking = false;
  #wantsRoom = false;
  /** What was typed while the terminal was being started. Never what was typed while it was out of reach. */
  #early: number[] = [];
  #resizing: number | undefined;
  #rewatching: number | undefined;
  #unfollow: (() => void) | undefined;

  constructor(container: HTMLElement) {
    container.append(this.element);
    this.emulator = openEmulator(this.element, {
      onInput: (bytes) => this.#type(bytes),
      onReport: (bytes) => this.#isLive && this.#size && this.#send(bytes),
    });
    this.emulator.loadAddon(this.#fit);
    this.emulator.loadAddon(this.search);
    // Where typing goes nowhere, Tab leads on to the buttons that say what to do about it.
    this.emulator.attachCustomKeyEventHandler(({ key }) => key !== "Tab" || this.#takesTyping);
    this.element.addEventListener("pointerdown", () => this.claimSize());
  }

  get isShown(): boolean {
    return this.#unfollow !== undefined;
  }

  show(container: HTMLElement): void {
    if (this.element.parentElement !== container) container.append(this.element);
    this.#unfollow = link.status.subscribe(() => this.watch());
    this.#observer.observe(this.element);
    this.#wantsRoom = isInUse.get();
    this.watch();
  }

  /** It keeps its picture, and is sent nothing. */
  hide(): void {
    this.emulator.blur();
    this.#unfollow?.();
    this.#unfollow = undefined;
    this.#observer.disconnect();
    this.#early = [];
    this.watch();
    this.element.remove();
  }

  dispose(): void {
    this.hide();
    this.emulator.dispose();
  }

  bind(terminal: string | undefined): void {
    if (terminal === this.#terminal) return;
    if (this.#terminal) this.emulator.write(RESET);
    this.#terminal = terminal;
    this.#wantsRoom = isInUse.get();
    this.watch();
  }

  /** Ends its channel, and opens a new one if there is anything to watch. */
  watch(): void {
    clearTimeout(this.#rewatching);
    if (this.#channel) link.unwatch(this.#channel);
    this.#channel = this.#size = undefined;
    if (!link.isOpen) this.#early = [];
    if (!this.isShown || !this.#terminal || !link.isOpen) return;
    const channel = link.watch(this.#terminal, {
      onMessage: (message) => this.#hear(message),
      onOutput: (bytes) =>
        this.emulator.write(bytes, () => {
          if (channel === this.#channel) link.send({ type: "drawn", channel, bytes: bytes.length });
        }),
    });
    this.#channel = channel;
  }

  markSeen(): void {
    if (this.#channel && can("terminals.send")) link.send({ type: "seen", channel: this.#channel });
  }

  applyPreferences(): void {
    this.emulator.options = preferredOptions();
    if (this.isShown) this.#onRoomChanged();
  }

  /** Undefined while it is not shown. */
  fittingSize(): Size | undefined {
    const { cols, rows } = (this.element.clientWidth > 0 && this.#fit.proposeDimensions()) || {};
    return cols && rows ? { cols: Math.min(cols, MAX_COLS), rows: Math.min(rows, MAX_ROWS) } : undefined;
  }

  /** For what a person does here. Hearing of another's size never leads to it, so two browsers cannot fight. */
  claimSize(): void {
    this.#wantsRoom = true;
    this.settleSize();
  }

  /** Asks for the size that it has claimed, if it now can. */
  settleSize(): void {
    const [channel, size, room] = [this.#channel, this.#size, this.#room];
    if (!channel || !size || !room) return;
    const isMisfit = size.cols !== room.cols || size.rows !== room.rows;
    this.isMisfit.set(isMisfit);
    if (!this.#wantsRoom || !this.#isLive) return;
    this.#wantsRoom = false;
    this.#isAsking ||= isMisfit;
    if (this.#isAsking) link.send({ type: "resize", channel, ...room });
  }

  get #isLive(): boolean {
    return can("terminals.send") && terminalWith(this.#terminal)?.status === "live";
  }

  /** Of one that has not been listed yet, the gateway is left to judge. */
  get #takesTyping(): boolean {
    return this.#isLive || !terminalWith(this.#terminal);
  }

  #onRoomChanged(): void {
    const isFirst = !this.#room;
    clearTimeout(this.#resizing);
    const measure = () => {
      this.#room = this.fittingSize();
      this.#wantsRoom ||= isInUse.get() && !document.hidden;
      this.settleSize();
    };
    if (isFirst) measure();
    else this.#resizing = setTimeout(measure, RESIZE_REST_MS);
  }

  #send(bytes: Uint8Array): void {
    if (this.#channel && !link.type(this.#channel, bytes))
      toast("The link to the gateway is stalled, so that was not typed.", { tone: "bad" });
  }

  #type(bytes: Uint8Array): void {
    const isStarting = !this.#terminal || this.#early.length > 0;
    if (isStarting && this.#early.length + bytes.length <= MAX_EARLY_BYTES) this.#early.push(...bytes);
    if (isStarting || !this.#takesTyping) return;
    // A mouse that only passes over is nobody's claim.
    if (bytes[0] !== 0x1b) this.claimSize();
    this.#send(bytes);
  }

  #hear(message: ChannelMessage): void {
    if (message.type === "refused") {
      if (message.ended) this.#end(message.error);
      else toastError(new Error(message.error.message));
      return;
    }
    const { cols, rows } = message;
    this.#size = { cols, rows };
    this.#isAsking = false;
    this.refusal.set(undefined);
    // In its turn, after the output that was for the size before.
    this.emulator.write(message.type === "screen" ? RESET : "", () => this.emulator.resize(cols, rows));
    if (this.#early.length > 0) this.#send(Uint8Array.from(this.#early.splice(0)));
    this.settleSize();
  }

  #end({ code, message }: { code: string; message: string }): void {
    this.#channel = this.#size = undefined;
    this.#early = [];
    this.refusal.set(message);
    if (code !== "not_found" && code !== "permission_denied")
      this.#rewatching = setTimeout(() => this.watch(), REWATCH_MS);
  }
}
