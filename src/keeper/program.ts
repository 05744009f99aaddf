// Runs the keeper's program in one of its modes, and reads why it failed.
import { type ChildProcess, type StdioOptions, spawn } from "node:child_process";

export const RUN_STEP = "run the keeper";

/** Resolves to the path of the keeper's program, which may have to be installed first. */
export type FindKeeper = () => Promise<string>;

/** A step of the keeper's that the kernel refused. */
export class StepFailed extends Error {
  override readonly name = "StepFailed";
  readonly step: string;
  /** 0 if the keeper went without a word. */
  readonly errno: number;

  constructor(step: string, errno: number) {
    super(`could not ${step}`);
    this.step = step;
    this.errno = Math.abs(errno);
  }

  /** Each bundle has its own copy of this class. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    return value instanceof Error && value.name === "StepFailed";
  }
}

export function failureIn(report: string): StepFailed {
  const [, errno = "0", step = "start: the keeper was killed"] = /^(?:failed|skipped) (\d+) (.*)/.exec(report) ?? [];
  return new StepFailed(step, Number(errno));
}

/** In a session of its own and with no environment, it holds nothing of the caller's. */
export async function startKeeper(keeper: string, words: string[], stdio: StdioOptions): Promise<ChildProcess> {
  let child: ChildProcess;
  try {
    child = spawn(keeper, words, { argv0: "holdfast-keeper", cwd: "/", env: {}, detached: true, stdio });
    if (child.pid !== undefined) return child;
  } catch (error) {
    throw new StepFailed(RUN_STEP, (error as NodeJS.ErrnoException).errno ?? 0);
  }
  const error = await new Promise<NodeJS.ErrnoException>((resolve) => child.once("error", resolve));
  throw new StepFailed(RUN_STEP, error.errno ?? 0);
}

/** Runs one of the keeper's short modes to its end. `input` is the bytes of its stdin, or a descriptor. */
export async function runTool(keeper: string, words: string[], input?: Buffer | number): Promise<void> {
  const stdin = input instanceof Buffer ? "pipe" : (input ?? "ignore");
  const child = await startKeeper(keeper, words, [stdin as number | "pipe" | "ignore", "ignore", "pipe"]);
  let report = "";
  child.stdin?.on("error", () => {}).end(input);
  child.stderr?.on("data", (chunk: Buffer) => {
    report += chunk.toString();
  });
  if ((await new Promise((resolve) => child.once("close", resolve))) !== 0) throw failureIn(report);
}
