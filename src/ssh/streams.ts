// Moving bytes to and from a box's processes, no faster than they are taken.
import type { Process } from "../api/types.ts";
import { type Frame, FrameDecoder } from "../keeper/wire.ts";
import type { Channel } from "./channel.ts";

/** Resolves at the end of the client's input. What the process no longer takes is dropped. */
export async function feed(channel: Channel, process: Process): Promise<void> {
  for await (const bytes of channel.input()) await new Promise((resolve) => process.stdin.write(bytes, resolve));
}

export async function* framesOf(worker: Process): AsyncGenerator<Frame, undefined> {
  const decoder = new FrameDecoder();
  for await (const chunk of worker.stdout) yield* decoder.decode(chunk);
}
