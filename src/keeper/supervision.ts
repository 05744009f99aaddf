// The supervisor's side of the protocol: being asked about connections, and refusing or carrying them.
import type { Duplex } from "node:stream";
import { KeeperConnection } from "./connection.ts";
import { readRefusal } from "./messages.ts";
import { type Destination, PROTOCOL_VERSION, Refusal, Reply, Request, Right, type ValueOf } from "./protocol.ts";
import { type Frame, HEADER_BYTES, protocolError, Reader, Writer } from "./wire.ts";

const MAX_PROGRAMS = 64;
// For all of an ask's paths. Thousands of asks may be held at once, and usual ones have a few hundred bytes.
const MAX_PATHS_BYTES = 16 * 1024;
// A greeting and a refusal are a few bytes each.
const MAX_GREETING_BYTES = 1024;
const NEXT_TERM = 0;

/** A program's call of connect(), which waits for the answer. */
export interface Ask {
  id: number;
  destination: ValueOf<typeof Destination>;
  /** A name or an address, as `destination` says. */
  host: string;
  port: number;
  /** Otherwise the program expects its answer at once. */
  blocking: boolean;
  /** The caller, and then its ancestors. */
  programs: { path: string; changed: boolean }[];
}

export interface PolicyNotice {
  /** The least that the supervisor must go by. */
  revision: number;
  /** Where the policy's programs really are in the box. */
  links: Map<string, string>;
}

export interface SupervisorHandlers {
  /** Comes first, and again after each change. Nothing is asked until `applied`. */
  onPolicy(notice: PolicyNotice): void;
  onAsk(ask: Ask): void;
  /** The keeper is at that term, and will ask no more. Without this handler, the link then closes. */
  onFenced?: ((term: number) => void) | undefined;
}

/** A term that a pool has given. A supervisor that has none takes the keeper's next. */
export interface Claim {
  term: number;
  generation: number;
}

/** An ancestor that is left out can only cost the caller a rule that would have let it through. */
function nearest(programs: Ask["programs"]): Ask["programs"] {
  let bytes = 0;
  return programs.filter(({ path }) => {
    bytes += path.length;
    return bytes <= MAX_PATHS_BYTES;
  });
}

function readAsk(reader: Reader): Ask {
  const [id, destination] = [reader.u64(), reader.u8() as Ask["destination"]];
  const [host, port, blocking, count] = [reader.text(), reader.u32(), reader.u8() !== 0, reader.u32()];
  if (!/^[\w.:-]{1,253}$/.test(host) || port > 0xffff || count > MAX_PROGRAMS) {
    throw protocolError("a connection that cannot be one");
  }
  const programs = Array.from({ length: count }, () => ({ path: reader.text(), changed: reader.u8() !== 0 }));
  return { id, destination, host: host.toLowerCase(), port, blocking, programs: nearest(programs) };
}

/** Resolves to whether the keeper agreed. What follows its answer is left in the stream, which is paused. */
function agreement(stream: Duplex): Promise<boolean> {
  return new Promise((resolve) => {
    let bytes: Buffer = Buffer.alloc(0);
    const settle = (agreed: boolean) => {
      stream.pause().off("data", read).off("end", refuse).off("close", refuse);
      if (bytes.length > 0 && agreed) stream.unshift(bytes);
      resolve(agreed);
    };
    const refuse = () => settle(false);
    const read = (chunk: Buffer) => {
      bytes = bytes.length === 0 ? chunk : Buffer.concat([bytes, chunk]);
      while (bytes.length >= HEADER_BYTES) {
        const [size, type] = [HEADER_BYTES + bytes.readUInt32LE(0), bytes[HEADER_BYTES - 1]];
        if (size > MAX_GREETING_BYTES) return refuse();
        if (size > bytes.length) return;
        bytes = bytes.subarray(size);
        if (type !== Reply.welcome) return settle(type === Reply.done);
      }
    };
    stream.on("data", read).on("end", refuse).on("close", refuse);
  });
}

/** The keeper's term, if that is why it refuses. An older keeper does not tell it. */
function termInRefusal(reader: Reader): number | undefined {
  const [refusal] = [reader.u8(), reader.u32()];
  return refusal !== Refusal.stale ? undefined : reader.done ? 0 : reader.u64();
}

/** Takes a box over from whoever supervised it, until the box goes or a later term takes over in turn. */
export class SupervisorLink {
  /** It has the right to dial into the box too, and never keeps Node alive. */
  readonly connection: KeeperConnection;
  /** Why it has closed. */
  failure: Error | undefined;
  readonly #channel: number;
  #generation = 0;
  #term = 0;
  #revision = 0;
  #isFenced = false;

  constructor(stream: Duplex, handlers: SupervisorHandlers, claim?: Claim) {
    this.connection = new KeeperConnection(stream, Right.supervise | Right.use, { keepsAlive: false });
    this.#channel = this.connection.openChannel({
      onFrame: (frame) => this.#receive(frame, handlers),
      onClose: (error) => {
        this.failure = error;
      },
    });
    const request = claim ? new Writer().u64(claim.term).u64(claim.generation) : new Writer().u64(NEXT_TERM);
    this.connection.send(this.#channel, Request.supervise, request);
  }

  /** 0 until the first notice. */
  get term(): number {
    return this.#term;
  }

  /** Whether the keeper still takes its word. */
  get isInOffice(): boolean {
    return this.connection.isOpen && !this.#isFenced;
  }

  #receive({ type, parts }: Frame, { onPolicy, onAsk, onFenced }: SupervisorHandlers): void {
    // What it said before it heard is refused too.
    if (this.#isFenced) return;
    const reader = new Reader(parts);
    const keepersTerm = type === Reply.error && onFenced ? termInRefusal(new Reader(parts)) : undefined;
    if (keepersTerm !== undefined) {
      this.#isFenced = true;
      onFenced?.(keepersTerm);
      return;
    }
    if (type === Reply.error) throw readRefusal(reader);
    if (type === Reply.ask) onAsk(readAsk(reader));
    if (type !== Reply.policy) return;
    [this.#generation, this.#term] = [reader.u64(), reader.u64()];
    const notice: PolicyNotice = { revision: reader.u64(), links: new Map() };
    // A guest could otherwise have a revision confirmed ahead of its making, and then go back to the one in force.
    if (notice.revision < this.#revision) throw protocolError("an older policy than its last");
    this.#revision = notice.revision;
    while (!reader.done) notice.links.set(reader.text(), reader.text());
    onPolicy(notice);
  }

  /** `problem` reaches whoever made the revision. */
  applied(revision: number, problem: string): void {
    this.connection.send(this.#channel, Request.applied, new Writer().u64(revision).blob(problem));
  }

  deny(ask: Ask, errno: number): void {
    this.connection.send(this.#channel, Request.deny, new Writer().u64(ask.id).u32(errno));
  }

  /** Of a carrier: a stream cannot say whether it was ended or dropped. */
  closed(ask: Ask, isWhole: boolean): void {
    this.connection.send(this.#channel, Request.closed, new Writer().u64(ask.id).u8(isWhole));
  }

  /**
   * Turns a fresh stream to the keeper into the program's connection, and pins the programs at those positions.
   * False if the keeper no longer wants it.
   */
  carry(stream: Duplex, ask: Ask, pinned: readonly number[]): Promise<boolean> {
    const halves = [0, 0];
    for (const position of pinned) halves[position >> 5] = (halves[position >> 5] ?? 0) | (1 << (position & 31));
    const request = new Writer().u64(this.#generation).u64(this.#term).u64(ask.id);
    for (const half of halves) request.u32(half >>> 0);
    const hello = new Writer().u32(PROTOCOL_VERSION).u32(Right.supervise);
    stream.write(Buffer.concat([hello.frame(0, Request.hello), request.frame(0, Request.carry)]));
    return agreement(stream);
  }
}
