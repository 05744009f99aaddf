// One terminal's channel to its keeper. It resumes from its offsets after a lost link, and likewise after a frame that
// makes no sense, which costs no other channel anything.
import { setTimeout as pause } from "node:timers/promises";
import { HoldfastError } from "../../api/errors.ts";
import { MAX_TYPED_BYTES } from "../../api/operations/terminals.ts";
import type { ExitStatus } from "../../api/types.ts";
import type { KeeperConnection } from "../../keeper/connection.ts";
import { InputStream } from "../../keeper/input-stream.ts";
import { type Command, readExit, readRefusal, writeCommand } from "../../keeper/messages.ts";
import { readModes } from "../../keeper/process.ts";
import { Pacing, Reply, Request, VIEWING_WINDOW_BYTES } from "../../keeper/protocol.ts";
import { type Frame, protocolError, Reader, Writer } from "../../keeper/wire.ts";
import { deferred, ignore, sleep } from "../../support/async.ts";
import { errorCode } from "../../support/failures.ts";
import { randomInteger } from "../../support/text.ts";

// For this long the keeper remembers what input it has had, so that what was on its way at a cut arrives once.
const HOLD_MS = 60_000;
const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 5000;
// A program that outruns its ring loses output anyway. Taking it at this pace leaves the link and the processors free.
const FLOOD_PAUSE_MS = 40;
// An honest keeper has one or two before each window of output.
const MAX_GAPS_IN_WINDOW = 64;

/** Output is "old" if it was printed before this client first came, and "late" if in an outage since. */
export type Age = "old" | "late" | "fresh";

export interface StreamOwner {
  /** It waits through an outage, and resolves to null if the keeper has gone for good. */
  connect(signal: AbortSignal): Promise<KeeperConnection | null>;
  onAttached(pid: number): void;
  /** It is no longer attached, which says nothing of the process. `fault` is a bad frame's. */
  onDetached(fault: Error | null): void;
  /** Resolves once the output has been dealt with. */
  onOutput(bytes: Buffer, age: Age): Promise<unknown>;
  /** All that had been printed before this attachment has been dealt with. */
  onCaughtUp(): void;
  onGap(missed: number, modes: string): void;
  /** It comes after the last output, and again at each attachment. */
  onExit(exit: ExitStatus): void;
  /** The keeper itself says that it has no such process, or would not start it; or it has gone. Nothing follows. */
  onMissing(refusal: Error | null): void;
}

interface Channel {
  connection: KeeperConnection;
  number: number;
  isAttached: boolean;
  isCaughtUp?: boolean;
  exit?: ExitStatus;
  /** Since the last acknowledgement. */
  bytes: number;
  gaps: number;
}

class Missing extends Error {}

export class TerminalStream {
  readonly #id: string;
  readonly #owner: StreamOwner;
  readonly #key = randomInteger();
  readonly #stopping = new AbortController();
  readonly #input = new InputStream(
    (type, payload) => this.#send(type, payload),
    () => true,
  );
  readonly #awaitedInput = new Set<{ end: number; resolve(isTaken: boolean): void }>();
  /** Until the keeper is known to have run it. */
  #command: Command | undefined;
  #channel: Channel | undefined;
  #isWithdrawn = false;
  #received = 0;
  #typed = 0;
  #oldUntil: number | undefined;
  #lateUntil = 0;
  #consumed: Promise<unknown> = Promise.resolve();

  /** With a command, it runs that under `id`. */
  constructor(id: string, command: Command | undefined, owner: StreamOwner) {
    [this.#id, this.#command, this.#owner] = [id, command, owner];
    void this.#keepAttached();
  }

  get isAttached(): boolean {
    return !!this.#channel?.isAttached;
  }

  /** It throws if too much is waiting already. */
  type(bytes: Buffer): void {
    if (this.#input.writableLength > MAX_TYPED_BYTES) {
      const what = "The terminal's program is not reading, and 1 MiB of input is waiting.";
      throw new HoldfastError("limit_exceeded", `${what} Wait for it, or close the terminal.`);
    }
    this.#typed += bytes.length;
    this.#input.write(bytes);
  }

  /** Resolves to whether the process has taken all that has been typed, once it has or the link is lost. */
  inputTaken(): Promise<boolean> {
    return new Promise((resolve) => this.#awaitedInput.add({ end: this.#typed, resolve }));
  }

  resize(cols: number, rows: number): void {
    this.#control(Request.resize, new Writer().blob(this.#id).u32(cols).u32(rows));
  }

  /** Null if it cannot be told. */
  async census(): Promise<number | null> {
    return (await this.#channel?.connection.census(this.#id).catch(ignore)) ?? null;
  }

  signal(number: number): void {
    this.#control(Request.signal, new Writer().blob(this.#id).u32(number));
  }

  /** If its command has yet to run, it now never does. */
  withdraw(): void {
    this.#isWithdrawn = true;
  }

  /** With `forget`, the keeper lets go of a process that has ended. */
  stop({ forget = false } = {}): void {
    this.#send(Request.detach, new Writer().u8(forget));
    this.#stopping.abort();
  }

  #send(type: number, payload: Writer): void {
    if (this.#channel?.isAttached) this.#channel.connection.send(this.#channel.number, type, payload);
  }

  /** Its answer goes to no channel. What matters of these is said again at each attachment. */
  #control(type: number, payload: Writer): void {
    if (this.#channel?.isAttached) this.#channel.connection.send(0, type, payload);
  }

  async #keepAttached(): Promise<void> {
    const { signal } = this.#stopping;
    for (let pauseMs = FIRST_PAUSE_MS; !signal.aborted; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
      const began = Date.now();
      try {
        const connection = await this.#owner.connect(signal);
        if (signal.aborted) return;
        if (!connection) throw new Missing();
        await this.#attend(connection);
        pauseMs = FIRST_PAUSE_MS;
      } catch (error) {
        if (signal.aborted) return;
        if (error instanceof Missing) {
          this.#owner.onMissing((error.cause as Error | undefined) ?? null);
          return;
        }
        if (Date.now() - began > LONGEST_PAUSE_MS) pauseMs = FIRST_PAUSE_MS;
        this.#owner.onDetached(error as Error);
      }
      // A new attachment has a new window, so the last one's output must be out of the way.
      await Promise.all([this.#consumed, pause(pauseMs, null, { signal }).catch(ignore)]);
    }
  }

  /** Resolves when the link is lost. An attachment with the same key replaces this one, so it is never detached. */
  async #attend(connection: KeeperConnection): Promise<void> {
    if (this.#isWithdrawn) this.#command = undefined;
    const over = deferred<void>();
    const end = (fault?: unknown) => {
      connection.closeChannel(number);
      this.#channel = undefined;
      this.#settleInput(null);
      if (fault) over.reject(fault);
      else over.resolve();
    };
    const stop = () => end();
    const number = connection.openChannel({
      onClose: stop,
      onFrame: (frame) => {
        try {
          this.#onFrame(channel, frame);
        } catch (error) {
          end(error);
        }
      },
    });
    const channel: Channel = { connection, number, isAttached: false, bytes: 0, gaps: 0 };
    this.#channel = channel;
    const payload = new Writer().blob(this.#id).u64(this.#key).u8(Pacing.viewing).u32(HOLD_MS);
    payload.u64(this.#received).u64(0).u64(this.#input.sent);
    this.#stopping.signal.addEventListener("abort", stop);
    try {
      if (this.#command) connection.send(number, Request.spawn, writeCommand(payload, this.#command));
      else connection.send(number, Request.attach, payload);
    } catch (cause) {
      end(new Missing("", { cause }));
    }
    await over.promise.finally(() => this.#stopping.signal.removeEventListener("abort", stop));
    if (!this.#stopping.signal.aborted) this.#owner.onDetached(null);
  }

  #onFrame(channel: Channel, { type, parts }: Frame): void {
    const reader = new Reader(parts);
    if (type === Reply.error) {
      const cause = readRefusal(reader);
      if (!channel.isAttached && this.#command) throw new Missing("", { cause });
      throw !channel.isAttached && errorCode(cause) === "not_found" ? new Missing() : cause;
    }
    if (channel.isAttached === (type === Reply.attached)) throw protocolError("a frame out of its turn");
    if (type === Reply.attached) this.#onAttached(channel, reader);
    else if (type === Reply.output || type === Reply.gap) {
      if (reader.u8() !== 0) throw protocolError("output for a stream that a terminal does not have");
      if (type === Reply.output) this.#onOutput(channel, reader.rest());
      else this.#onGap(channel, reader.u64(), readModes(reader));
    } else if (type === Reply.exit) channel.exit = readExit(reader);
    else if (type === Reply.end) {
      if (!channel.exit) throw protocolError("an end with no exit");
      this.#owner.onExit(channel.exit);
    } else if (type === Reply.inputAck) {
      const offset = reader.u64();
      this.#input.acknowledge(offset);
      this.#settleInput(offset);
    } else if (type === Reply.inputClosed) this.#settleInput(Number.POSITIVE_INFINITY);
  }

  #onAttached(channel: Channel, reader: Reader): void {
    const [pid, , printed] = [reader.u32(), reader.u8(), reader.u64()];
    if (pid >= 2 ** 31) throw protocolError("a process id that cannot be one");
    // What a command prints as it starts may be a query that it is waiting on.
    this.#lateUntil = this.#command ? 0 : printed;
    this.#oldUntil ??= this.#lateUntil;
    this.#command = undefined;
    channel.isAttached = true;
    this.#input.resend();
    this.#owner.onAttached(pid);
    this.#tellIfCaughtUp(channel);
  }

  #onGap(channel: Channel, missed: number, modes: string): void {
    if (++channel.gaps > MAX_GAPS_IN_WINDOW || !Number.isSafeInteger(this.#received + missed))
      throw protocolError("a gap that cannot be one");
    this.#received += missed;
    this.#owner.onGap(missed, modes);
  }

  #onOutput(channel: Channel, bytes: Buffer): void {
    channel.bytes += bytes.length;
    if (bytes.length === 0 || channel.bytes > VIEWING_WINDOW_BYTES)
      throw protocolError("output that it had no credit for");
    const ends = { old: this.#oldUntil ?? 0, late: this.#lateUntil, fresh: Number.POSITIVE_INFINITY };
    let rest = bytes;
    for (const age of ["old", "late", "fresh"] as const) {
      const piece = rest.subarray(0, Math.max(0, ends[age] - this.#received));
      rest = rest.subarray(piece.length);
      this.#received += piece.length;
      if (piece.length === 0) continue;
      // A piece that is held back is dealt with at once, and says nothing of those before it.
      this.#consumed = Promise.all([this.#consumed, this.#owner.onOutput(piece, age).catch(ignore)]).then(ignore);
    }
    this.#tellIfCaughtUp(channel);
    // An acknowledgement that crossed a gap on the wire counted for nothing, so each gap gets another.
    if (channel.bytes >= VIEWING_WINDOW_BYTES / 2 || channel.gaps > 0) void this.#acknowledge(channel);
  }

  #tellIfCaughtUp(channel: Channel): void {
    if (channel.isCaughtUp || this.#received < this.#lateUntil) return;
    channel.isCaughtUp = true;
    void this.#consumed.then(() => this.#owner.onCaughtUp());
  }

  /** Only the latest of these does anything. The keeper stops at its window, so one of them always is the latest. */
  async #acknowledge(channel: Channel): Promise<void> {
    const offset = this.#received;
    await this.#consumed;
    if (channel.gaps > 0 && offset === this.#received) await sleep(FLOOD_PAUSE_MS);
    if (channel !== this.#channel || offset !== this.#received) return;
    channel.bytes = channel.gaps = 0;
    this.#send(Request.ack, new Writer().u8(0).u64(offset));
  }

  /** Null if the link is lost. */
  #settleInput(taken: number | null): void {
    for (const awaited of this.#awaitedInput) {
      if (taken !== null && awaited.end > taken) continue;
      this.#awaitedInput.delete(awaited);
      awaited.resolve(taken !== null);
    }
  }
}
