// Two streams joined end to end, so that each peer sees what it would on a direct connection.
import { Socket } from "node:net";
import type { Duplex } from "node:stream";

/** A chunk that takes longer is the last in this turn of the event loop, so that other connections get theirs. */
const MAX_FILTER_MS = 1;

/** Stands in one direction. It must not throw, and may stop the relay. */
export interface Filter {
  /** What may go on now. */
  admit(chunk: Buffer): Buffer | null;
  /** Called before the end is passed on. */
  end(): void;
}

/**
 * Passes bytes and clean ends both ways, with backpressure; any other close of one resets the other. Both are
 * half-open, and close by themselves once both directions have ended. `filter` sees what `a` sends. The function that
 * is returned stops the relay, and leaves both streams to the caller.
 */
export function relay(a: Duplex, b: Duplex, filter?: Filter): () => void {
  let isStopped = false;

  const carry = (from: Duplex, to: Duplex, through?: Filter) => {
    const flow = () => {
      if (!isStopped && !to.writableNeedDrain) from.resume();
    };
    const write = (bytes: Buffer | null) => {
      // Node 20 asks for a pause after any large chunk, even one that the kernel took at once.
      if (bytes && !isStopped && !to.write(bytes) && to.writableLength > 0) from.pause();
    };
    const filterAndWrite = (chunk: Buffer) => {
      if (isStopped || !through) return;
      const start = performance.now();
      write(through.admit(chunk));
      if (isStopped || performance.now() - start < MAX_FILTER_MS) return;
      from.pause();
      setImmediate(flow);
    };
    const ended = () => {
      if (isStopped) return;
      if (wasReset(from)) return void from.destroy();
      through?.end();
      if (!isStopped) to.end();
    };
    const closed = () => {
      if (!isStopped && !(from.readableEnded && from.writableFinished)) reset(to);
    };
    to.on("drain", flow);
    from.on("error", closed).on("close", closed);
    from.on("data", through ? filterAndWrite : write).on("end", ended);
    if (from.destroyed) closed();
    else if (from.readableEnded) ended();
    else from.resume();
  };

  carry(a, b, filter);
  carry(b, a);
  return () => {
    isStopped = true;
  };
}

/**
 * libuv reports a reset that comes right behind some bytes as a clean end, which would make half an answer look whole.
 * A TCP socket that has lost its peer, though we have not ended our side, gives it away.
 */
function wasReset(stream: Duplex): boolean {
  return stream instanceof Socket && !stream.writableEnded && !stream.remotePort && stream.localPort !== undefined;
}

/** Closes it so that the peer cannot take what it got for the whole. */
export function reset(stream: Duplex): void {
  // While a shutdown is under way libuv refuses to reset, and Node then never closes the descriptor.
  const isShuttingDown = stream.writableEnded && !stream.writableFinished && stream.writableLength === 0;
  try {
    // A stream that has been ended is whole, and a reset would throw away what the kernel has yet to send of it.
    if (stream instanceof Socket && !isShuttingDown && !stream.writableFinished) stream.resetAndDestroy();
  } catch {
    // Only plain TCP can be reset, and Node has no other way to ask whether a socket is that.
  }
  stream.destroy();
}
