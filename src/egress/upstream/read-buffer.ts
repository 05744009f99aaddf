// Node reads into fresh memory each time, 64 KiB at most, and in a long download that is most of what a relay costs.
import type { OnReadOpts, Socket } from "node:net";

/** A smaller chunk is copied, so that it cannot keep a large buffer alive. */
const SMALL_BYTES = 16 * 1024;
/** What a Unix socket takes at once, with room to spare. A connection gets this only while it fills what it has. */
const LARGE_BYTES = 128 * 1024;

/** Makes a socket use one buffer again and again, unless `isHeld` says that its last chunk is still needed. */
export function recycledReads(socket: () => Socket, isHeld: () => boolean): OnReadOpts {
  let buffer = Buffer.allocUnsafeSlow(SMALL_BYTES);
  return {
    buffer: () => buffer,
    callback(count) {
      const [chunk, isLent] = [buffer.subarray(0, count), count >= SMALL_BYTES];
      const wantsMore = socket().push(isLent ? chunk : Buffer.from(chunk));
      if (isLent && (socket().readableLength > 0 || isHeld())) buffer = Buffer.allocUnsafeSlow(SMALL_BYTES);
      else if (isLent && buffer.length === SMALL_BYTES) buffer = Buffer.allocUnsafeSlow(LARGE_BYTES);
      return wantsMore;
    },
  };
}
