import type { RunResult } from "../api/errors.ts";
import type { Files, RunOptions } from "../api/types.ts";

/** What a host and a box have in common. A relative path starts at the home folder, or the box's working folder. */
export interface Machine {
  readonly files: Files;
  run(command: readonly string[], options?: Omit<RunOptions, "user" | "tty">): Promise<RunResult>;
}
