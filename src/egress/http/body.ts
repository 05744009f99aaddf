// Bodies on their way through: held for a verdict, or written out with a framing of our own.

import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import { Gathered } from "../../support/gathered.ts";
import type { MaskStream } from "../secrets/mask.ts";
import { type Header, headText } from "./headers.ts";
import { drained, gatherWrites } from "./sockets.ts";

const NOTHING = Buffer.alloc(0);
/** Node's own mark is one TLS record, and a write for each record takes a quarter more CPU. */
const MAX_QUEUED_BYTES = 128 * 1024;

/** The whole body, or else its start: more than `maxBytes` of it, with the rest left in the stream. */
export async function readUpTo(
  message: IncomingMessage,
  maxBytes: number,
  onGrowth: (bytes: number) => void,
): Promise<Buffer> {
  const held = new Gathered();
  for await (const chunk of message.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    onGrowth(held.length + chunk.length);
    held.add(chunk);
    if (held.length > maxBytes) break;
  }
  return held.bytes;
}

export interface Message {
  head: string;
  isChunked: boolean;
  /** What has been read of the body already. */
  start: Buffer | null;
  /** The rest, if there is any to come. */
  rest: Readable | null;
  /** Asked for once the body has ended. */
  trailers(): Header[];
  mask: MaskStream | null;
}

/** Rejects if the body's stream fails, and the message is then left unfinished. Gives up once the socket has closed. */
export async function sendMessage(socket: Socket, message: Message): Promise<void> {
  const { head, isChunked, start, rest, trailers, mask } = message;
  const write = (chunk: Buffer, isLast: boolean) => {
    const bytes = mask ? mask.push(chunk, isLast) : chunk;
    const isChunk = isChunked && bytes.length > 0;
    socket.cork();
    if (isChunk) socket.write(`${bytes.length.toString(16)}\r\n`);
    if (bytes.length > 0) socket.write(bytes);
    if (isChunk) socket.write("\r\n");
    if (isChunked && isLast) socket.write(headText("0", trailers()), "latin1");
    socket.uncork();
  };
  socket.cork();
  socket.write(head, "latin1");
  write(start ?? NOTHING, rest === null);
  socket.uncork();
  if (rest !== null) {
    for await (const chunk of rest as AsyncIterable<Buffer>) {
      if (!socket.writable) return;
      gatherWrites(socket);
      write(chunk, false);
      if (socket.writableLength >= MAX_QUEUED_BYTES) await drained(socket);
    }
    if (socket.writable) write(NOTHING, true);
  }
  // Or else message after message could pile up for a peer that reads none.
  await drained(socket);
}

/** A body that has all arrived is taken at once, so that it goes out in one write with its head. */
export function bodyOf(message: IncomingMessage): Pick<Message, "start" | "rest"> {
  if (!message.complete) return { start: null, rest: message };
  // Newer releases of Node give one chunk at a time.
  const chunks: Buffer[] = [];
  for (let chunk = message.read(); chunk !== null; chunk = message.read()) chunks.push(chunk);
  return { start: Buffer.concat(chunks), rest: null };
}
