// Finds the server names in a TLS ClientHello, however it is cut into records and those into chunks.
import { Gathered } from "../../support/gathered.ts";

/** Post-quantum key shares make a hello of 2 KiB. This is the most that Go's servers read. */
export const MAX_HELLO_BYTES = 64 * 1024;
/** A version, a random number, and the lengths of three lists. */
const MIN_HELLO_BYTES = 38;
const VERSION_AND_RANDOM_BYTES = 34;
const RECORD_HEADER_BYTES = 5;
const MESSAGE_HEADER_BYTES = 4;

const FIRST_RECORD_TYPE = 0x14;
const LAST_RECORD_TYPE = 0x18;
const HANDSHAKE_RECORD = 0x16;
const CLIENT_HELLO = 1;
const SERVER_NAME_EXTENSION = 0;

/** "foreign" is what stops looking like TLS before a whole hello, and "malformed" a whole one that cannot be read. */
export type Reading = "incomplete" | "foreign" | "malformed" | { serverNames: string[] };

export function isRecordType(byte: number | undefined): boolean {
  return byte !== undefined && byte >= FIRST_RECORD_TYPE && byte <= LAST_RECORD_TYPE;
}

/** As lenient as any server: it passes over records of other types, and takes no notice of their versions. */
export class HelloReader {
  readonly #header = Buffer.alloc(RECORD_HEADER_BYTES);
  #headerBytes = 0;
  #recordBytesLeft = 0;
  readonly #message = new Gathered();

  /** To be called again only while the reading is "incomplete". */
  read(chunk: Buffer): Reading {
    for (let at = 0; at < chunk.length; ) {
      if (this.#recordBytesLeft === 0) {
        this.#header[this.#headerBytes++] = chunk.readUInt8(at++);
        if (!isRecordType(this.#header[0])) return "foreign";
        if (this.#headerBytes < RECORD_HEADER_BYTES) continue;
        this.#headerBytes = 0;
        this.#recordBytesLeft = this.#header.readUInt16BE(RECORD_HEADER_BYTES - 2);
        continue;
      }
      const fragment = chunk.subarray(at, at + this.#recordBytesLeft);
      at += fragment.length;
      this.#recordBytesLeft -= fragment.length;
      if (this.#header[0] !== HANDSHAKE_RECORD) continue;
      this.#message.add(fragment);
      const reading = readMessage(this.#message.bytes);
      if (reading !== "incomplete") return reading;
    }
    return "incomplete";
  }
}

function readMessage(message: Buffer): Reading {
  if (message[0] !== CLIENT_HELLO) return "foreign";
  if (message.length < MESSAGE_HEADER_BYTES) return "incomplete";
  const length = message.readUIntBE(1, MESSAGE_HEADER_BYTES - 1);
  if (length < MIN_HELLO_BYTES || length > MAX_HELLO_BYTES) return "foreign";
  if (message.length < MESSAGE_HEADER_BYTES + length) return "incomplete";
  try {
    return { serverNames: serverNamesIn(new Fields(message.subarray(MESSAGE_HEADER_BYTES).subarray(0, length))) };
  } catch {
    return "malformed";
  }
}

/** Every name of every kind in every such extension, since servers differ in which one they would take. */
function serverNamesIn(hello: Fields): string[] {
  hello.take(VERSION_AND_RANDOM_BYTES);
  hello.list(1); // session id
  hello.list(2); // cipher suites
  hello.list(1); // compression methods
  if (hello.isEmpty) return [];
  const names: string[] = [];
  for (const extensions = hello.lastList(2); !extensions.isEmpty; ) {
    const type = extensions.take(2).readUInt16BE();
    const extension = extensions.list(2);
    if (type !== SERVER_NAME_EXTENSION) continue;
    const entries = extension.lastList(2);
    do {
      entries.take(1); // the kind of name
      names.push(entries.list(2).text);
    } while (!entries.isEmpty);
  }
  return names;
}

/** Throws when a length does not agree with the bytes that there are. */
class Fields {
  #rest: Buffer;

  constructor(bytes: Buffer) {
    this.#rest = bytes;
  }

  get isEmpty(): boolean {
    return this.#rest.length === 0;
  }

  get text(): string {
    return this.#rest.toString("latin1");
  }

  take(count: number): Buffer {
    if (count > this.#rest.length) throw new RangeError("A field runs past the end.");
    const taken = this.#rest.subarray(0, count);
    this.#rest = this.#rest.subarray(count);
    return taken;
  }

  /** What follows a length of that many bytes. */
  list(lengthBytes: number): Fields {
    return new Fields(this.take(this.take(lengthBytes).readUIntBE(0, lengthBytes)));
  }

  lastList(lengthBytes: number): Fields {
    const list = this.list(lengthBytes);
    if (!this.isEmpty) throw new RangeError("Bytes follow the last field.");
    return list;
  }
}
