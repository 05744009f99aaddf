// The states of a workspace's setup script, as a pure machine.
import { HoldfastError } from "../../api/errors.ts";
import type { ExitStatus } from "../../api/types.ts";
import { invalid } from "../../support/failures.ts";

export interface Setup {
  /** "none" while there is no script. "pending" waits for the workspace to be running. */
  state: "none" | "pending" | "running" | "succeeded" | "failed";
  /** When it came to that state. */
  time: number;
  /** How many have begun, on all of the workspace's roots. */
  runs: number;
  exitCode: number | null;
  message: string | null;
  /** While it is running: the generation of the root that has it. */
  generation: number | null;
}

export type SetupEvent =
  /** The workspace has been made or rebuilt. A run on the old root is forgotten. */
  | { type: "new root" }
  | { type: "requested" }
  | { type: "script set" }
  | { type: "script removed" }
  | { type: "began"; generation: number }
  /** `run` tells it from one that has been forgotten. */
  | { type: "ended"; run: number; exit: ExitStatus }
  /** It is gone, and nobody will ever know how it would have ended. */
  | { type: "vanished"; run: number }
  | { type: "unstartable"; why: string };

export const NO_SETUP: Setup = { state: "none", time: 0, runs: 0, exitCode: null, message: null, generation: null };

function endMessage({ exitCode, signal, timedOut }: ExitStatus): string | null {
  if (timedOut) return "timed out";
  return signal ? `ended by ${signal}` : exitCode === 0 ? null : `exited with ${exitCode}`;
}

/** Throws for what a user asks and cannot have. News that is out of date changes nothing. */
export function nextSetup(setup: Setup, event: SetupEvent, time: number): Setup {
  const { state, runs } = setup;
  const become = (next: Setup["state"], more: Partial<Setup> = {}): Setup => ({
    ...NO_SETUP,
    state: next,
    time,
    runs,
    ...more,
  });
  const refuseIfRunning = () => {
    if (state === "running")
      throw new HoldfastError("running", "The setup script is running. Wait for it, or stop the workspace.");
  };
  switch (event.type) {
    case "new root":
      return state === "none" ? setup : become("pending");
    case "requested":
      if (state === "none") throw invalid("The workspace has no setup script. Give one with --script FILE.");
      refuseIfRunning();
      return state === "pending" ? setup : become("pending");
    case "script set":
      refuseIfRunning();
      return state === "none" ? become("pending") : setup;
    case "script removed":
      refuseIfRunning();
      return become("none");
    case "began":
      return state === "pending" ? become("running", { runs: runs + 1, generation: event.generation }) : setup;
    case "unstartable":
      return state === "pending" ? become("failed", { message: event.why }) : setup;
    case "ended": {
      if (state !== "running" || event.run !== runs) return setup;
      const message = endMessage(event.exit);
      return become(message ? "failed" : "succeeded", { exitCode: event.exit.exitCode, message });
    }
    case "vanished":
      return state === "running" && event.run === runs ? become("failed", { message: "interrupted" }) : setup;
  }
}
