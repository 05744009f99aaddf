// A TCP connection to one of the addresses that were checked.

import { connect, isIP, type Socket, type TcpNetConnectOpts } from "node:net";
import { constants } from "node:os";
import { HoldfastError } from "../../api/errors.ts";
import { ignore } from "../../support/async.ts";
import { describeErrno, errorCode, errorMessage, invalid } from "../../support/failures.ts";
import { recycledReads } from "./read-buffer.ts";

/** RFC 8305's delay before the next address is tried beside the last. */
const NEXT_ADDRESS_MS = 250;
const DIAL_TIMEOUT_MS = 30_000;
/** Finds a server that has vanished, and comes sooner than routers forget an idle connection. */
const KEEP_ALIVE_MS = 60_000;
/** A name's owner chooses how many addresses it has, and each one that is tried holds a descriptor. */
const MAX_ADDRESSES = 16;

/**
 * Resolves to a socket as `openSocket` makes them. Rejects with a HoldfastError whose cause is the system's error
 * (ETIMEDOUT if nothing answered), or the signal's reason. With `isHeld`, it reads as `recycledReads` says.
 */
export function dialAddresses(
  addresses: readonly string[],
  port: number,
  signal?: AbortSignal,
  isHeld?: () => boolean,
): Promise<Socket> {
  // Node would look up anything else.
  if (addresses.length === 0 || !addresses.every((address) => isIP(address))) {
    return Promise.reject(invalid("Only IP addresses can be dialled, and at least one is needed."));
  }
  const waiting = alternatingFamilies(addresses).slice(0, MAX_ADDRESSES);
  return dialling(`connect to port ${port} of ${waiting.join(" or ")}`, signal, (succeed, fail) => {
    const attempts = new Set<Socket>();
    let stagger: NodeJS.Timeout | undefined;
    let failure: Error | undefined;
    const tryNext = () => {
      clearTimeout(stagger);
      const host = waiting.shift();
      if (host === undefined) return;
      const socket: Socket = openSocket({ host, port, onread: isHeld && recycledReads(() => socket, isHeld) });
      attempts.add(socket);
      socket.once("connect", () => {
        attempts.delete(socket);
        succeed(socket);
      });
      socket.once("error", (error) => {
        if (!attempts.delete(socket)) return;
        // A refusal says more than the lack of a route for the other family.
        if (!failure || errorCode(error) === "ECONNREFUSED") failure = error;
        tryNext();
        if (attempts.size === 0) fail(failure);
      });
      if (waiting.length > 0) stagger = setTimeout(tryNext, NEXT_ADDRESS_MS).unref();
    };
    tryNext();
    return () => {
      clearTimeout(stagger);
      for (const loser of attempts) loser.destroy();
      attempts.clear();
    };
  });
}

/** Half-open, unreferenced, without Nagle's delay, and with a listener for its errors. */
export function openSocket(to: TcpNetConnectOpts): Socket {
  return connect({ ...to, allowHalfOpen: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS })
    .on("error", ignore)
    .unref();
}

/** Makes a socket from elsewhere behave as those of `openSocket` do. */
export function asDialled(socket: Socket): Socket {
  socket.allowHalfOpen = true;
  return socket.on("error", ignore).unref();
}

/**
 * Bounds a dial by the time limit and the signal. `action` completes "Cannot …". `begin` reports later, never at
 * once, and returns what releases all that it has not handed over; that is called whatever the outcome.
 */
export function dialling(
  action: string,
  signal: AbortSignal | undefined,
  begin: (succeed: (socket: Socket) => void, fail: (cause: unknown) => void) => () => void,
): Promise<Socket> {
  return new Promise((resolve, reject) => {
    let release = ignore;
    const settle = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
      release();
    };
    const succeed = (socket: Socket) => {
      settle();
      resolve(socket);
    };
    const fail = (cause: unknown) => {
      settle();
      reject(new HoldfastError("unavailable", `Cannot ${action}: ${reasonFor(cause)}.`, { cause }));
    };
    const abort = () => fail(signal?.reason);
    const timer = setTimeout(() => fail(timedOut()), DIAL_TIMEOUT_MS).unref();
    try {
      signal?.throwIfAborted();
      signal?.addEventListener("abort", abort);
      release = begin(succeed, fail);
    } catch (error) {
      fail(error);
    }
  });
}

function timedOut(): NodeJS.ErrnoException {
  return Object.assign(new Error("connect ETIMEDOUT"), { code: "ETIMEDOUT", errno: -constants.errno.ETIMEDOUT });
}

function reasonFor(cause: unknown): string {
  const first: unknown = cause instanceof AggregateError ? cause.errors[0] : cause;
  const errno = (first as NodeJS.ErrnoException | undefined)?.errno;
  if (errno === undefined) return errorMessage(first).trim().replace(/\.$/, "");
  const { name, text } = describeErrno(errno);
  return `${text} (${name})`;
}

/** So that a family without a route delays the other by one turn at most. The first address stays first. */
function alternatingFamilies(addresses: readonly string[]): string[] {
  const family = isIP(addresses[0] ?? "");
  const preferred = addresses.filter((address) => isIP(address) === family);
  const others = addresses.filter((address) => isIP(address) !== family);
  return [...preferred.flatMap((address) => [address, ...others.splice(0, 1)]), ...others];
}
