import type { Output, StreamName } from "../../api/types.ts";
import { notice, standard } from "../report.ts";

export interface OutputHooks {
  /** Sees what goes to stdout. */
  onScreenBytes?(bytes: Buffer): void;
  /** Nobody takes this stream any more. */
  onBroken(stream: StreamName, error: Error): void;
  /** "\r\n" while the terminal is raw. */
  newline?: string;
}

/** Copies a process's output to this one's, no faster than that is taken. Resolves when both streams end. */
export async function showOutput(output: Output, hooks: OutputHooks): Promise<void> {
  output.on("gap", ({ stream, bytes, modes }) => {
    notice(`${stream} output dropped: ${bytes} bytes`, hooks.newline);
    if (!modes || !standard("stdout").isTTY) return;
    hooks.onScreenBytes?.(Buffer.from(modes, "latin1"));
    standard("stdout").write(modes, "latin1");
  });
  const copy = (name: StreamName) => {
    const source = output[name];
    let broken = false;
    source.on("data", (bytes: Buffer) => {
      if (broken) return;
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
