// Emulators, in a thread of their own: what a program prints can be slow to draw, and must not hold the gateway up.
import { Worker } from "node:worker_threads";
import { HoldfastError } from "../../api/errors.ts";
import type { TerminalSize } from "../../api/types.ts";
import { PACKAGE_ROOT } from "../../package-root.ts";
import { type Deferred, deferred, ignore } from "../../support/async.ts";
import { logged } from "../../support/log.ts";
import type { Colors, Picture, Reaction } from "./emulator.ts";

// Cells are not on the heap. Only output that is made to fill it comes near this, and then the thread starts afresh.
const LIMITS = { maxOldGenerationSizeMb: 1024, maxYoungGenerationSizeMb: 6 };

export type Order =
  | { kind: "open" | "resize"; size: TerminalSize }
  | { kind: "write"; bytes: Uint8Array }
  | { kind: "colors"; colors: Colors }
  | { kind: "text" | "picture"; onlyScreen: boolean }
  | { kind: "close" };

/** There is one for each order, in the same order. */
export interface Outcome {
  screen: number;
  value: unknown;
}

/** Each call takes effect after all the output that was written before it. */
export interface Screen {
  write(bytes: Buffer): Promise<Reaction>;
  resize(size: TerminalSize): Promise<void>;
  setColors(colors: Colors): void;
  picture(onlyScreen: boolean): Promise<Picture>;
  text(onlyScreen: boolean): Promise<string>;
  close(): void;
}

interface Opened {
  /** By the number of the order, as taking from the front of a long array is slow. */
  awaited: Map<number, Deferred<unknown>>;
  asked: number;
  onLost(): void;
}

function lostError(): HoldfastError {
  return new HoldfastError("unavailable", "The terminal's screen is being closed or drawn afresh. Try again.");
}

export class Screens {
  readonly #open = new Map<number, Opened>();
  #worker: Worker | undefined;
  #lastNumber = 0;

  /** `onLost` is called if the thread dies. The screen is of no more use then. */
  open(size: TerminalSize, onLost: () => void): Screen {
    this.#worker ??= this.#start();
    const [worker, screen] = [this.#worker, ++this.#lastNumber];
    const opened: Opened = { awaited: new Map(), asked: 0, onLost };
    this.#open.set(screen, opened);
    const ask = <T>(order: Order): Promise<T> => {
      const outcome = deferred<unknown>();
      if (this.#open.has(screen)) opened.awaited.set(opened.asked++, outcome);
      else outcome.reject(lostError());
      worker.postMessage({ screen, order });
      return outcome.promise as Promise<T>;
    };
    void ask({ kind: "open", size });
    return {
      // A copy, or all of the larger buffer that these bytes are in would be sent.
      write: (bytes) => ask({ kind: "write", bytes: new Uint8Array(bytes) }),
      resize: (size) => ask({ kind: "resize", size }),
      setColors: (colors) => void ask({ kind: "colors", colors }),
      picture: (onlyScreen) => ask({ kind: "picture", onlyScreen }),
      text: (onlyScreen) => ask({ kind: "text", onlyScreen }),
      close: () => {
        void ask({ kind: "close" });
        this.#drop(screen);
      },
    };
  }

  #drop(screen: number): void {
    for (const outcome of this.#open.get(screen)?.awaited.values() ?? []) outcome.reject(lostError());
    this.#open.delete(screen);
    if (this.#open.size > 0) return;
    this.#worker?.terminate().catch(ignore);
    this.#worker = undefined;
  }

  #start(): Worker {
    const worker = new Worker(`${PACKAGE_ROOT}/entry/screens.cjs`, { resourceLimits: LIMITS });
    worker.on("message", ({ screen, value }: Outcome) => {
      const opened = this.#open.get(screen);
      if (!opened) return;
      const oldest = opened.asked - opened.awaited.size;
      opened.awaited.get(oldest)?.resolve(value);
      opened.awaited.delete(oldest);
    });
    worker.on("error", logged("screens_failed")).on("exit", () => {
      if (worker !== this.#worker) return;
      const lost = [...this.#open];
      for (const [screen] of lost) this.#drop(screen);
      for (const [, { onLost }] of lost) onLost();
    });
    return worker;
  }
}
