import type { Socket } from "node:net";

/** Long enough for a slow program to read what is still on its way to it. Only one that never closes waits it out. */
const LINGER_MS = 10_000;
/** A program that has exited looks like one that has only ended its side, so a silent server would be kept for ever. */
export const HALF_CLOSED_SILENCE_MS = 10 * 60_000;

/** Closes gracefully. To close before the peer has ended its side would reset it, and might lose the last bytes. */
export function linger(socket: Socket): void {
  if (socket.destroyed) return;
  socket.end(() => closeSoon(socket)).resume();
}

/** Even if the peer never takes what has been written. */
export function closeSoon(socket: Socket): void {
  if (socket.destroyed) return;
  const timer = setTimeout(() => socket.destroy(), LINGER_MS).unref();
  socket.once("close", () => clearTimeout(timer));
}

/** Resolves when the socket can take more, or has closed. */
export function drained(socket: Socket): Promise<void> | undefined {
  if (!socket.writableNeedDrain) return undefined;
  return new Promise((resolve) => {
    const done = () => {
      socket.off("drain", done).off("close", done);
      resolve();
    };
    socket.on("drain", done).on("close", done);
  });
}

/** What is written until the event loop has done its reading goes out in one system call. */
export function gatherWrites(socket: Socket): void {
  if (socket.writableCorked > 0) return;
  socket.cork();
  setImmediate(() => socket.uncork());
}
