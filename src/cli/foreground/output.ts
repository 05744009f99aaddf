import type { Output, StreamName } from "../../api/types.ts";
import { notice, standard } from "../report.ts";
import type { Offsets } from "./tail.ts";

export interface OutputHooks {
  /** Sees what goes to stdout. */
  onScreenBytes?(bytes: Buffer): void;
  /** Nobody takes this stream any more. */
  onBroken(stream: StreamName, error: Error): void;
  /** "\r\n" while the terminal is raw. */
  newline?: string;
  /** What comes before these is left out. */
  from?: Offsets | undefined;
}

/** Copies a process's output to this one's, no faster than that is taken. Resolves when both streams end. */
export async function showOutput(output: Output, hooks: OutputHooks): Promise<void> {
  const unwanted = { stdout: 0, stderr: 0, ...hooks.from };
  /** How many of a stream's next `count` bytes to leave out. */
  const skip = (name: StreamName, count: number) => {
    const skipped = Math.min(unwanted[name], count);
    unwanted[name] -= skipped;
    return skipped;
  };
  output.on("gap", ({ stream, bytes, modes }) => {
    const missed = bytes - skip(stream, bytes);
    if (missed > 0) notice(`${stream} output dropped: ${missed} bytes`, hooks.newline);
    if (!modes || !standard("stdout").isTTY) return;
    hooks.onScreenBytes?.(Buffer.from(modes, "latin1"));
    standard("stdout").write(modes, "latin1");
  });
  const copy = (name: StreamName) => {
    const source = output[name];
    let broken = false;
    source.on("data", (all: Buffer) => {
      const bytes = all.subarray(skip(name, all.length));
      if (broken || bytes.length === 0) return;
      if (name === "stdout") hooks.onScreenBytes?.(bytes);
      const hasRoom = standard(name).write(bytes, (error) => {
        if (error && !broken) hooks.onBroken(name, error);
        broken ||= !!error;
        if (!hasRoom) source.resume();
      });
      if (!hasRoom) source.pause();
    });
    return new Promise((resolve, reject) => source.on("end", resolve).on("error", reject));
  };
  await Promise.all([copy("stdout"), copy("stderr")]);
}
