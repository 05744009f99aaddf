// What one box may take of a process that it shares with others.
import { readSetting } from "../support/machine.ts";

/** The keeper has the same limit. This one also counts connections that only the server has yet to end. */
export const MAX_CONNECTIONS = 4096;
/** A box gets this many, whatever the others hold. */
const RESERVED_CONNECTIONS = 32;
/** Bodies and messages that wait for a verdict, on all of a box's connections together. */
const MAX_HELD_BYTES = 64 * 1024 * 1024;
const USUAL_DESCRIPTOR_LIMIT = 4096;

let connectionsInProcess = 0;
let mostInProcess: number | undefined;

/** Each takes two descriptors, and a quarter of those is left for the reserves and for all else. */
function processHasRoom(): boolean {
  mostInProcess ??=
    (3 / 8) *
    Number(/^Max open files +(\d+)/m.exec(readSetting("/proc/self/limits") ?? "")?.[1] ?? USUAL_DESCRIPTOR_LIMIT);
  return connectionsInProcess < mostInProcess;
}

/** One connection's part of a budget. */
export interface Share {
  /** Says how many bytes it holds now. False, and no change, if the box has no room for that many. */
  hold(bytes: number): boolean;
  release(): void;
}

export class Budget {
  #connections = 0;
  #heldBytes = 0;

  /** Null if the box may open no more. */
  admit(): Share | null {
    if (this.#connections >= MAX_CONNECTIONS || (this.#connections >= RESERVED_CONNECTIONS && !processHasRoom()))
      return null;
    this.#connections++;
    connectionsInProcess++;
    let own: number | null = 0;
    return {
      hold: (bytes) => {
        if (own === null || this.#heldBytes - own + bytes > MAX_HELD_BYTES) return false;
        this.#heldBytes += bytes - own;
        own = bytes;
        return true;
      },
      release: () => {
        if (own === null) return;
        this.#heldBytes -= own;
        own = null;
        this.#connections--;
        connectionsInProcess--;
      },
    };
  }
}
