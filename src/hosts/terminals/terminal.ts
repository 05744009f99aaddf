// A terminal on a host or in a box: its stream, its screen, and what its program is doing. It is live, exited or
// unknown, and only its keeper's own word, or that keeper's end, makes it exited.
import { EventEmitter } from "node:events";
import { HoldfastError } from "../../api/errors.ts";
import type { TerminalSize } from "../../api/types.ts";
import type { Command } from "../../keeper/messages.ts";
import { SIGKILL, signalNumber } from "../../keeper/signals.ts";
import { deferred, ignore, within } from "../../support/async.ts";
import { Activity } from "./activity.ts";
import type { Colors, Picture } from "./emulator.ts";
import type { Screen, Screens } from "./screens.ts";
import { afterGap, isReport, Sequencer, withoutQueries } from "./sequences.ts";
import { type Age, type StreamOwner, TerminalStream } from "./stream.ts";

// A flood has a gap more often than this, and is not asked to repaint until it is over.
const REPAINT_DELAY_MS = 300;
// Long enough for a program to read the size that it has in between.
const REPAINT_HOLD_MS = 150;
// Each wraps all of the scrollback afresh.
const MAX_RESIZES_UNDER_WAY = 32;
const HANG_UP_GRACE_MS = 2000;
// After the gateway's start, a call waits this long for a terminal to be found again.
const FINDING_PATIENCE_MS = 5000;
const REOPEN_DELAY_MS = 1000;

export interface TerminalSettings {
  /** Its process's, at its keeper. */
  id: string;
  size: TerminalSize;
  screens: Screens;
  connect: StreamOwner["connect"];
  /** Without it, the process is there already. */
  command?: Command | undefined;
  /** What is known from before. */
  pid: number | null;
  exit: { code: number | null } | null;
  /** Of several gateways, only one may answer its queries. */
  mayAnswer(): boolean;
}

interface Events {
  /** Of anything that a listing shows. */
  change: [];
  /** With no queries. It follows exactly on a `picture()` that was asked for before it. */
  output: [Buffer];
  size: [TerminalSize];
  /** Pictures from before are void. */
  reset: [];
  fault: [Error];
}

export class Terminal extends EventEmitter<Events> {
  readonly activity = new Activity(() => this.emit("change"));
  size: TerminalSize;
  pid: number | null;
  exit: TerminalSettings["exit"];
  title = "";
  missedBytes = 0;
  /** Its program keeps outrunning it. */
  isFlooding = false;
  readonly #settings: TerminalSettings;
  readonly #sequencer = new Sequencer();
  readonly #started = deferred<void>();
  readonly #caughtUp = deferred<void>();
  readonly #found = within(FINDING_PATIENCE_MS, this.#caughtUp.promise);
  readonly #closed = deferred<void>();
  #screen: Screen;
  #stream: TerminalStream;
  #isClosing = false;
  #hasCaughtUp = false;
  #lastGapAt = 0;
  #newColors: Colors | undefined;
  #resizesUnderWay = 0;
  #repaintTimer: NodeJS.Timeout | undefined;
  #killTimer: NodeJS.Timeout | undefined;
  #reopenTimer: NodeJS.Timeout | undefined;

  constructor(settings: TerminalSettings) {
    super();
    this.setMaxListeners(0);
    this.#settings = settings;
    ({ size: this.size, pid: this.pid, exit: this.exit } = settings);
    if (this.exit) this.activity.exited(this.exit.code, true);
    [this.#screen, this.#stream] = this.#open(settings.command);
  }

  get status(): "live" | "exited" | "unknown" {
    return this.exit ? "exited" : this.#stream.isAttached ? "live" : "unknown";
  }

  /** Not until it has been reached, after the gateway's start. A client's own last picture is better than none. */
  get hasPicture(): boolean {
    return this.#hasCaughtUp || !!this.exit;
  }

  /** Resolves once its keeper is known to have it. Rejects if that would not start it. */
  get started(): Promise<void> {
    return this.#started.promise;
  }

  /** Resolves once it has first been caught up with, or has had its time for that. */
  found(): Promise<void> {
    return this.#found;
  }

  /** In a flood it has only the screen, and there is a "reset" once that is over. */
  picture(): Promise<Picture> {
    return this.#screen.picture(this.isFlooding);
  }

  census(): Promise<number | null> {
    return this.#stream.census();
  }

  text(onlyScreen = false): Promise<string> {
    return this.#screen.text(onlyScreen);
  }

  /** The screen is told with the next output, which is the first that can ask for them. */
  setColors(colors: Colors): void {
    this.#newColors = colors;
  }

  /** Nothing is kept for later: keys that were meant for a screen of minutes ago could do harm. */
  type(input: Buffer): void {
    this.#requireLive();
    this.#stream.type(input);
    if (isReport(input)) this.activity.prompted();
    else this.activity.typed(input.includes("\r") || input.includes("\n"));
  }

  inputTaken(): Promise<boolean> {
    return this.#stream.inputTaken();
  }

  resize({ cols, rows }: TerminalSize): void {
    if (cols === this.size.cols && rows === this.size.rows) return;
    if (!this.exit) this.#requireLive();
    if (this.#resizesUnderWay >= MAX_RESIZES_UNDER_WAY)
      throw new HoldfastError("rate_limited", "The terminal is being resized faster than it can follow. Try again.");
    this.size = { cols, rows };
    this.#tellSize(cols);
    this.#resizesUnderWay++;
    void this.#screen
      .resize(this.size)
      .catch(ignore)
      .then(() => this.#resizesUnderWay--);
    this.emit("size", this.size);
    this.emit("change");
  }

  /** Hangs up as soon as it can be reached. Resolves once its process is known to have ended. */
  close(): Promise<void> {
    if (!this.#isClosing) {
      this.#isClosing = true;
      this.#stream.withdraw();
      if (this.exit) this.#forget();
      else this.#hangUp();
    }
    return this.#closed.promise;
  }

  /** Its process runs on. */
  dispose(): void {
    for (const timer of [this.#repaintTimer, this.#killTimer, this.#reopenTimer]) clearTimeout(timer);
    this.activity.stop();
    this.#stream.stop();
    this.#screen.close();
    this.#closed.resolve();
  }

  #requireLive(): void {
    if (this.exit) throw new HoldfastError("not_running", "The terminal has exited. Start another.");
    if (this.#stream.isAttached) return;
    throw new HoldfastError("unavailable", "The terminal cannot be reached for now, so nothing was sent. Try again.");
  }

  #open(command?: Command): [Screen, TerminalStream] {
    const { id, screens, connect } = this.#settings;
    const screen = screens.open(this.size, () => {
      this.#stream.stop();
      this.#reopenTimer = setTimeout(() => this.#reopen(), REOPEN_DELAY_MS);
    });
    const stream = new TerminalStream(id, command, {
      connect,
      onAttached: (pid) => this.#onAttached(pid),
      onDetached: (fault) => {
        this.activity.stop();
        if (fault) this.emit("fault", fault);
        this.emit("change");
      },
      onOutput: (bytes, age) => this.#show(this.#sequencer.take(bytes), age),
      onCaughtUp: () => this.#onCaughtUp(),
      onGap: (missed, modes) => this.#onGap(missed, modes),
      onExit: ({ exitCode }) => this.#onExit(exitCode),
      onMissing: (refusal) => {
        if (refusal) this.#started.reject(refusal);
        this.#onCaughtUp();
        this.#onExit(null);
      },
    });
    return [screen, stream];
  }

  /** The keeper's ring is played again from its start. */
  #reopen(): void {
    this.#sequencer.reset();
    this.missedBytes = 0;
    [this.#screen, this.#stream] = this.#open();
    this.emit("reset");
  }

  #onAttached(pid: number): void {
    this.pid = pid;
    this.#tellSize(this.size.cols);
    if (this.missedBytes > 0 && this.#repaintTimer) this.#askForRepaint();
    if (this.#isClosing) this.#hangUp();
    this.activity.resume();
    this.#started.resolve();
    this.emit("change");
  }

  #onCaughtUp(): void {
    this.#caughtUp.resolve();
    if (this.#hasCaughtUp) return;
    this.#hasCaughtUp = true;
    this.emit("reset");
  }

  async #show(bytes: Buffer, age: Age): Promise<void> {
    if (bytes.length === 0) return;
    this.emit("output", withoutQueries(bytes));
    if (age !== "old" && !this.exit) this.activity.output();
    if (this.#newColors) this.#screen.setColors(this.#newColors);
    this.#newColors = undefined;
    const { signs, answer } = await this.#screen.write(bytes);
    for (const sign of signs) {
      if (!this.exit) this.activity.hear(sign, age === "old");
      if (sign.kind !== "title" || sign.text === this.title) continue;
      this.title = sign.text;
      this.emit("change");
    }
    // Whatever asked longer ago has stopped waiting, and would take the answer for typing.
    if (answer && age === "fresh" && this.status === "live" && this.#settings.mayAnswer())
      this.#stream.type(Buffer.from(answer));
  }

  #onGap(missed: number, modes: string): void {
    this.missedBytes += missed;
    this.isFlooding ||= Date.now() - this.#lastGapAt < REPAINT_DELAY_MS;
    this.#lastGapAt = Date.now();
    this.#sequencer.reset();
    this.#show(afterGap(modes), "old").catch(ignore);
    this.#askForRepaint();
  }

  /** What a full-screen program painted in a gap is lost, and the only way to ask for it again is a change of size. */
  #askForRepaint(): void {
    clearTimeout(this.#repaintTimer);
    this.#repaintTimer = setTimeout(() => {
      if (this.isFlooding) {
        this.isFlooding = false;
        this.emit("reset");
      }
      if (!this.#stream.isAttached) return;
      this.#tellSize(this.size.cols - 1);
      this.#repaintTimer = setTimeout(() => {
        this.#repaintTimer = undefined;
        this.#tellSize(this.size.cols);
        this.emit("change");
      }, REPAINT_HOLD_MS);
    }, REPAINT_DELAY_MS);
  }

  #tellSize(cols: number): void {
    this.activity.prompted();
    this.#stream.resize(cols, this.size.rows);
  }

  #onExit(code: number | null): void {
    if (!this.exit) {
      this.exit = { code };
      this.activity.exited(code, this.#isClosing);
    }
    this.#started.resolve();
    if (this.#isClosing) this.#forget();
    this.emit("change");
  }

  #hangUp(): void {
    for (const name of ["SIGHUP", "SIGCONT"]) this.#stream.signal(signalNumber(name));
    clearTimeout(this.#killTimer);
    this.#killTimer = setTimeout(() => this.#stream.signal(SIGKILL), HANG_UP_GRACE_MS);
  }

  #forget(): void {
    this.#stream.stop({ forget: true });
    this.#closed.resolve();
  }
}
