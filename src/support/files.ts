import { closeSync, openSync, readSync } from "node:fs";

/** All of a file, or else one byte more than `maxBytes`. It may be a pipe or a device, so only reading tells. */
export function readBounded(path: string, maxBytes: number): Buffer {
  const bytes = Buffer.allocUnsafe(maxBytes + 1);
  const fd = openSync(path, "r");
  try {
    for (let length = 0; length < bytes.length; ) {
      const count = readSync(fd, bytes, length, bytes.length - length, null);
      if (count === 0) return bytes.subarray(0, length);
      length += count;
    }
    return bytes;
  } finally {
    closeSync(fd);
  }
}
