// Whether a terminal's program is working, waiting or done. What it says of itself counts before what its output suggests.
import type { TerminalView } from "../../api/operations/all.ts";

// Output this soon after a key, a click or a resize only answers that.
const ECHO_MS = 250;
// Output that lasts less than this is a prompt or a repaint.
const SHORTEST_WORK_MS = 500;
// Agents redraw a spinner or a clock at least once a second.
const QUIET_MS = 2500;
// Whoever began something shorter is still looking at it.
const NOTABLE_WORK_MS = 3000;

// Braille and quarter circles are what spinners are made of.
const WORKING_TITLE = /^[\u2801-\u28ff\u25d0-\u25d3✦]|^\W*(working|thinking|running)\b(?![/:@])/i;
const WAITING_TITLE = /^✋|\b(action required|needs (input|approval|permission)|waiting for)\b|^\W*waiting\b(?![/:@])/i;
const RESTING_TITLE = /^[✳◇]|^\W*(done|finished|ready|idle)\b(?![/:@])/i;

export type Sign =
  | { kind: "bell" }
  | { kind: "title"; text: string }
  /** OSC 9 or 777. */
  | { kind: "notification"; text: string }
  /** OSC 9;4. */
  | { kind: "progress"; isBusy: boolean }
  /** OSC 133's C and D. */
  | { kind: "command" }
  | { kind: "finished"; status: number | null };

type State = TerminalView["activity"];

export class Activity {
  state: State = "idle";
  attention: { time: number; message: string } | null = null;
  readonly #onChange: () => void;
  /** The program has said that it is working, or that it wants someone, and its output does not overrule that. */
  #said: "working" | "waiting" | null = null;
  #workBeganAt = 0;
  #burst: { beganAt: number; lastAt: number; timer: NodeJS.Timeout } | undefined;
  #promptedAt = Number.NEGATIVE_INFINITY;
  #typedAt = 0;
  #isMidLine = false;

  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  /** Not working, nor about to be found so. */
  get isSettled(): boolean {
    return this.state !== "working" && !this.#burst;
  }

  /** Someone has done what may make it repaint. */
  prompted(): void {
    this.#promptedAt = Date.now();
  }

  typed(endsLine: boolean): void {
    this.prompted();
    [this.#typedAt, this.#isMidLine] = [Date.now(), !endsLine];
    if (endsLine) this.#stir();
    if (this.#said === "waiting") this.#said = null;
    this.#set(this.state === "working" ? "working" : "idle", null);
  }

  seen(): void {
    this.#set(this.state, null);
  }

  output(): void {
    if (Date.now() - this.#promptedAt < ECHO_MS) return;
    const beganAt = this.#stir();
    if (!this.#said && Date.now() - beganAt >= SHORTEST_WORK_MS) this.#work(beganAt);
  }

  /** An old sign is from before the gateway's start. Whoever it called for may have come since. */
  hear(sign: Sign, isOld: boolean): void {
    const wasWorking = this.state === "working";
    if (sign.kind === "command") {
      this.#said = null;
      if (!isOld) this.#work(this.#stir());
    } else if (sign.kind === "finished") {
      if (wasWorking || this.state === "waiting")
        this.#finish(sign.status ? `Failed with ${sign.status}` : "Done", isOld);
    } else if (sign.kind === "progress") {
      if (sign.isBusy) this.#sayWorking();
      else if (wasWorking) this.#finish("Done", isOld);
    } else if (sign.kind === "title") {
      if (WAITING_TITLE.test(sign.text)) this.#call(sign.text, isOld);
      else if (WORKING_TITLE.test(sign.text)) this.#sayWorking();
      else if (this.#said === "working" || (wasWorking && RESTING_TITLE.test(sign.text))) this.#finish("Done", isOld);
    } else if (!isOld) {
      // A shell rings at a key that it has no use for.
      const isScolding = sign.kind === "bell" && this.#isMidLine && Date.now() - this.#promptedAt < 4 * ECHO_MS;
      if (sign.kind === "notification") this.#call(sign.text, false);
      else if (!isScolding) this.#call(this.attention?.message ?? "Rang the bell", false);
    }
  }

  exited(status: number | null, isOld: boolean): void {
    const wasAskedTo = Date.now() - this.#promptedAt < NOTABLE_WORK_MS;
    this.stop();
    this.#set("done", isOld || wasAskedTo ? null : notice(status ? `Exited with ${status}` : "Exited"));
  }

  /** Silence says nothing of a terminal that cannot be heard. */
  stop(): void {
    clearTimeout(this.#burst?.timer);
    this.#burst = undefined;
  }

  /** It can be heard again. */
  resume(): void {
    if (this.state === "working") this.#stir();
  }

  /** Returns when the present burst began. */
  #stir(): number {
    const now = Date.now();
    this.#burst ??= { beganAt: now, lastAt: now, timer: setTimeout(() => this.#onQuiet(), QUIET_MS) };
    this.#burst.lastAt = now;
    this.#burst.timer.refresh();
    return this.#burst.beganAt;
  }

  #onQuiet(): void {
    // What stops as someone types has been stopped by them.
    const workedMs = (this.#burst?.lastAt ?? 0) - Math.max(this.#workBeganAt, this.#typedAt);
    this.#burst = undefined;
    if (this.state !== "working" || this.#said) this.#onChange();
    else if (workedMs >= NOTABLE_WORK_MS) this.#set("waiting", notice("Has gone quiet"));
    else this.#set("idle", this.attention);
  }

  #work(beganAt: number): void {
    if (this.state !== "working") this.#workBeganAt = beganAt;
    this.#set("working", this.attention);
  }

  #sayWorking(): void {
    this.#said = "working";
    this.#work(Date.now());
  }

  #finish(message: string, isOld: boolean): void {
    const isNotable = !isOld && Date.now() - this.#workBeganAt >= NOTABLE_WORK_MS;
    this.#said = null;
    this.stop();
    this.#set("done", isNotable ? notice(message) : this.attention);
  }

  #call(message: string, isOld: boolean): void {
    const isRepeat = this.#said === "waiting" && this.attention?.message === message;
    this.#said = "waiting";
    this.#set("waiting", isOld || isRepeat ? this.attention : notice(message));
  }

  #set(state: State, attention: Activity["attention"]): void {
    if (state === this.state && attention === this.attention) return;
    [this.state, this.attention] = [state, attention];
    this.#onChange();
  }
}

function notice(message: string): Activity["attention"] {
  return { time: Date.now(), message };
}
