import { once } from "node:events";
import type { Output, StreamName } from "../../api/types.ts";

const NEWLINE = 0x0a;

export type Offsets = Record<StreamName, number>;

/** Reads `output` to its end, and tells at which offset each stream's last `count` lines begin. */
export async function tailOffsets(output: Output, count: number): Promise<Offsets> {
  const read: Offsets = { stdout: 0, stderr: 0 };
  output.on("gap", ({ stream, bytes }) => {
    read[stream] += bytes;
  });
  const tailOf = (name: StreamName) => {
    // No more of them than the keeper has bytes.
    const starts = [0];
    output[name].on("data", (bytes: Buffer) => {
      for (let at = bytes.indexOf(NEWLINE); at >= 0; at = bytes.indexOf(NEWLINE, at + 1))
        starts.push(read[name] + at + 1);
      read[name] += bytes.length;
    });
    return once(output[name], "end").then(() => {
      if (starts.at(-1) !== read[name]) starts.push(read[name]);
      return starts.at(-1 - count) ?? 0;
    });
  };
  const [stdout, stderr] = await Promise.all([tailOf("stdout"), tailOf("stderr")]);
  return { stdout, stderr };
}
