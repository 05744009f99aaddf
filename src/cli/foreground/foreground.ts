// Makes a process in a box behave as if it were this one: its streams, its signals, its terminal and its exit.
import type { Process, StreamName } from "../../api/types.ts";
import { signalNumber } from "../../keeper/signals.ts";
import { deferred, ignore } from "../../support/async.ts";
import { errorCode, explained } from "../../support/failures.ts";
import { notice, standard, statusOf } from "../report.ts";
import { passInput } from "./input.ts";
import { showOutput } from "./output.ts";
import { Remarks } from "./remarks.ts";
import { ScreenModes } from "./screen-modes.ts";
import { enterRawMode, terminalSize } from "./terminal.ts";

const FORWARDED = ["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2"] as const;
// An interactive shell ignores TERM, but whoever sent it wants their terminal back.
const TERM_PATIENCE_MS = 3000;

/** Work beside the process, until `signal` aborts. `remark` tells the user something. */
export type Meanwhile = (remark: (text: string) => void, signal: AbortSignal) => void;

export interface ForegroundOptions {
  interactive: boolean;
  keys: Buffer;
  /** The process was running before this client came, so its pipes are not this client's to close. */
  joinsLate?: boolean;
  /** A hang-up detaches, and is not passed on. That is always so for a process with a terminal. */
  outlivesHangUp?: boolean;
  /** Whether the process is yet to be started by someone else. Until then a signal is meant for this client. */
  isUnstarted?(): Promise<boolean>;
  /** Every signal is meant for this client, and detaches it. */
  keepsSignals?: boolean;
  /** The command that comes back to it. */
  wayBack: string;
  /** For a program that would suspend itself at Ctrl-Z, and has no shell to bring it back. That key detaches instead. */
  leavesOnSuspend?: boolean;
  meanwhile?: Meanwhile;
}

/** The part of those that depends on what is run. */
export type Manner = Pick<ForegroundOptions, "wayBack" | "leavesOnSuspend" | "meanwhile">;

export interface Outcome {
  status: number;
  detached: boolean;
}

export class Foreground {
  readonly #target = deferred<Process>();
  readonly #left = deferred<number>();
  readonly #interruption = new AbortController();
  #outlivesHangUp = false;
  #keepsSignals = false;
  #isUnstarted: ForegroundOptions["isUnstarted"];

  /** Signals are caught from here on, and reach the process once there is one. */
  constructor() {
    for (const name of FORWARDED) {
      process.on(name, () => {
        this.#interruption.abort(128 + signalNumber(name));
        void this.#target.promise.then((target) => this.#onSignal(name, target));
      });
    }
  }

  /** For long work before there is a process. It aborts at the first signal, with the status to exit with. */
  get interruption(): AbortSignal {
    return this.#interruption.signal;
  }

  async #onSignal(name: (typeof FORWARDED)[number], target: Process): Promise<void> {
    const isOwn = this.#keepsSignals || (name === "SIGHUP" && this.#outlivesHangUp);
    if (isOwn || (await this.#isUnstarted?.().catch(ignore))) {
      this.#leaveFor(name);
      return;
    }
    target.kill(name).catch(ignore);
    if (name === "SIGTERM" && target.tty) setTimeout(() => this.#leaveFor(name), TERM_PATIENCE_MS);
  }

  /** With the status of a program that the signal ended. */
  #leaveFor(signal: string): void {
    this.#left.resolve(128 + signalNumber(signal));
  }

  /** Resolves when the process has ended and its output is shown, or when this client leaves it running. */
  async attend(target: Process, options: ForegroundOptions): Promise<Outcome> {
    const { interactive, keys, joinsLate = false, leavesOnSuspend = false, wayBack } = options;
    this.#outlivesHangUp = target.tty || !!options.outlivesHangUp;
    this.#keepsSignals = !!options.keepsSignals;
    this.#isUnstarted = options.isUnstarted;
    this.#target.resolve(target);
    const raw = target.tty && interactive && process.stdin.isTTY;
    const screen = target.tty && standard("stdout").isTTY ? new ScreenModes() : undefined;
    const leaveRawMode = raw ? enterRawMode() : ignore;
    const onDetach = () => this.#left.resolve(0);
    const stopInput = interactive ? passInput(target, { keys, joinsLate, leavesOnSuspend, onDetach }) : ignore;
    if (target.tty) followSize(target);
    const remarks = new Remarks(() => (screen?.isTaken ? "banner" : raw ? "raw line" : "line"));
    const over = new AbortController();
    options.meanwhile?.((text) => remarks.add(text), over.signal);

    const shown = showOutput(target, {
      newline: raw ? "\r\n" : "\n",
      onScreenBytes: (bytes) => {
        screen?.observe(bytes);
        if (screen) remarks.awaitLull();
      },
      onBroken: (stream, error) => this.#onBroken(target, stream, error, joinsLate),
    });
    let outcome: Outcome;
    try {
      outcome = await Promise.race([
        Promise.all([target.wait(), shown]).then(([exit]) => ({ status: statusOf(exit), detached: false })),
        this.#left.promise.then((status) => ({ status, detached: true })),
      ]);
    } finally {
      over.abort();
      remarks.end();
      stopInput();
      target.detach();
      if (screen) standard("stdout").write(screen.restoration());
      leaveRawMode();
      for (const name of FORWARDED) process.removeAllListeners(name);
    }
    if (outcome.detached && target.tty) {
      if (screen) standard("stdout").write("\n");
      notice(`still running; go back with: ${wayBack}`);
    }
    return outcome;
  }

  #onBroken(target: Process, stream: StreamName, error: Error, joinsLate: boolean): void {
    if (errorCode(error) === "EIO" && this.#outlivesHangUp) {
      this.#leaveFor("SIGHUP");
    } else if (target.tty || joinsLate) {
      this.#left.resolve(0);
    } else if (errorCode(error) === "EPIPE" || errorCode(error) === "ECONNRESET") {
      // As in a pipeline: the command learns of it at its next write.
      target.closeOutput(stream).catch(ignore);
    } else {
      this.#left.reject(explained(`write to ${stream}`, error));
    }
  }
}

function followSize(target: Process): void {
  const resize = () => {
    const size = terminalSize();
    if (size) target.resize(size.cols, size.rows).catch(ignore);
  };
  for (const name of ["stdout", "stderr"] as const) standard(name).on("resize", resize);
  resize();
}
