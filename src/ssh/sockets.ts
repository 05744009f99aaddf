// Connections and listeners inside a box, by way of the keeper's socket worker.
import { HoldfastError } from "../api/errors.ts";
import type { Process } from "../api/types.ts";
import { FileFrame, Program } from "../keeper/protocol.ts";
import { type Frame, Reader } from "../keeper/wire.ts";
import { ignore, within } from "../support/async.ts";
import { describeErrno } from "../support/failures.ts";
import { quoted, randomId } from "../support/text.ts";
import type { Channel } from "./channel.ts";
import type { Login } from "./login.ts";
import { feed, framesOf } from "./streams.ts";

// Each connection needs a new worker. With two waiting, one's start overlaps the other's; more would only sit idle.
const WAITING_ACCEPTORS = 2;
// How long a server that is still talking has to take the last words of a client that has gone.
const LINGER_MS = 1000;

/** A connection goes to the first of the addresses that answers. */
export type Place = { path: string } | { addresses: string[]; port: number };

export interface BoxSocket {
  worker: Process;
  frames: AsyncGenerator<Frame, undefined>;
  /** A listener's own, or that of the peer that was accepted. */
  port: number;
}

export interface Listener {
  port: number;
  /** The connections that it has accepted go on. */
  close(): Promise<void>;
}

function wordsOf(place: Place): string[] {
  return "path" in place ? ["", place.path] : [String(place.port), ...place.addresses];
}

function nameOf(place: Place): string {
  return "path" in place ? quoted(place.path) : `port ${place.port}`;
}

async function open(login: Login, words: string[], action: string, wayOut: string): Promise<BoxSocket> {
  const worker = await login.startWorker(Program.socket, words);
  try {
    const frames = framesOf(worker);
    const { value: first } = await frames.next();
    const outcome = first && new Reader(first.parts);
    const errno = outcome?.u32();
    if (outcome && errno === 0) return { worker, frames, port: outcome.u32() };
    const cause = errno ? `${describeErrno(errno).text}. ${wayOut}` : "the box ended the attempt.";
    throw new HoldfastError("unavailable", `Cannot ${action} in the box: ${cause}`);
  } catch (error) {
    worker.detach();
    throw error;
  }
}

export function connect(login: Login, place: Place): Promise<BoxSocket> {
  return open(
    login,
    ["connect", ...wordsOf(place)],
    `connect to ${nameOf(place)}`,
    "Check that a server listens there.",
  );
}

export async function listen(
  login: Login,
  place: Place,
  events: { onConnection(socket: BoxSocket): void; onFailure(error: unknown): void },
): Promise<Listener> {
  const [name, where] = [`holdfast-${randomId()}`, nameOf(place)];
  const holder = await open(login, ["listen", name, ...wordsOf(place)], `listen on ${where}`, "Choose another.");
  let isOpen = true;
  const close = async () => {
    isOpen = false;
    holder.worker.stdin.end();
    await holder.worker.wait().catch(ignore);
  };
  const acceptEach = async () => {
    while (isOpen) events.onConnection(await open(login, ["accept", name], `accept on ${where}`, "Forward it again."));
  };
  for (let count = 0; count < WAITING_ACCEPTORS; count++) {
    acceptEach().catch((error) => {
      if (isOpen) events.onFailure(error);
      return close();
    });
  }
  return { port: holder.port, close };
}

/** Joins the two until both directions have ended, or either side has gone. It never rejects. */
export async function carry(channel: Channel, { worker, frames }: BoxSocket): Promise<void> {
  let hasSaidAll = false;
  const relay = async () => {
    for await (const { type, parts } of frames) {
      if (type !== FileFrame.data || hasSaidAll) continue;
      for (const part of parts) await channel.send(part);
      hasSaidAll = parts.length === 0;
      if (hasSaidAll) channel.endOutput();
    }
  };
  void feed(channel, worker).then(() => worker.stdin.end());
  const relayed = relay().catch(ignore);
  await Promise.race([relayed, channel.closed]);
  // A client closes as soon as both have ended, when its last bytes may still be on their way.
  await (hasSaidAll ? relayed : within(LINGER_MS, relayed));
  worker.detach();
  channel.close();
}
