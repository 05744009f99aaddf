// What the CLI prints of its own, and the statuses that it exits with.
import { readFileSync } from "node:fs";
import { HoldfastError } from "../api/errors.ts";
import type { ExitStatus } from "../api/types.ts";
import { PACKAGE_ROOT } from "../package-root.ts";
import { ignore } from "../support/async.ts";
import { errorCode, errorMessage, explained, lastExplained } from "../support/failures.ts";
import { printable } from "../support/text.ts";

export const TIMED_OUT = 124;
export const OWN_FAILURE = 125;

const opened = new Set<NodeJS.WriteStream>();
let printFailure: Error | null | undefined;

/** Opened on first use, since that costs a quiet command a few milliseconds. A reader may leave at any time. */
export function standard(name: "stdout" | "stderr"): NodeJS.WriteStream {
  const stream = process[name];
  if (!opened.has(stream)) opened.add(stream.on("error", ignore));
  return stream;
}

/** Throws if something that was printed got lost, other than by its reader's leaving. */
export async function flush(): Promise<void> {
  await Promise.all([...opened].map((stream) => new Promise((resolve) => stream.write("", resolve))));
  if (printFailure && errorCode(printFailure) !== "EPIPE") throw explained("write to stdout", printFailure);
}

export function print(text: string): void {
  standard("stdout").write(text, (error) => {
    printFailure ??= error;
  });
}

export function printLine(text: string): void {
  print(`${text}\n`);
}

export function printVersion(): void {
  printLine((JSON.parse(readFileSync(`${PACKAGE_ROOT}/package.json`, "utf8")) as { version: string }).version);
}

/** JSON leaves some control characters as they are, and a terminal would obey them. */
export function jsonText(value: unknown, indent = 0): string {
  return JSON.stringify(value, null, indent).split("\n").map(printable).join("\n");
}

export function printJson(value: unknown): void {
  printLine(jsonText(value, 2));
}

/** What redraws its last lines of stderr sets `erase`, or it would draw over a notice. */
export const redrawn: { erase: (() => void) | undefined } = { erase: undefined };

/** A remark beside a command's own output. */
export function notice(text: string, newline = "\n"): void {
  redrawn.erase?.();
  standard("stderr").write(`[holdfast] ${text}${newline}`);
}

export function warn(text: string): void {
  notice(`warning: ${printable(text)}`);
}

export function describeFailure(error: unknown): string {
  const unexpected = error instanceof Error && !(error instanceof HoldfastError) && !("syscall" in error);
  return unexpected ? `Unexpected error: ${error.stack}` : errorMessage(lastExplained(error));
}

export function reportFailure(error: unknown): void {
  standard("stderr").write(`holdfast: ${describeFailure(error).split("\n").map(printable).join("\n")}\n`);
}

export function statusOf(exit: ExitStatus): number {
  return exit.timedOut ? TIMED_OUT : exit.exitCode;
}
