import { EventEmitter } from "node:events";
import { HoldfastError } from "../api/errors.ts";
import type { Abortable, ExitStatus, Gap, Process, StreamName } from "../api/types.ts";
import { abortable, deferred, ignore, stayingAlive } from "../support/async.ts";
import { errorCode, invalid } from "../support/failures.ts";
import { randomInteger } from "../support/text.ts";
import { type KeeperConnection, LinkLost } from "./connection.ts";
import { InputStream } from "./input-stream.ts";
import { type Command, killedStatus, readExit, readLateFlag, readRefusal, writeCommand } from "./messages.ts";
import { OutputStream } from "./output-stream.ts";
import { type Pacing, Reply, Request, type ValueOf } from "./protocol.ts";
import { signalNumber } from "./signals.ts";
import { type Frame, protocolError, Reader, Writer } from "./wire.ts";

// A keeper that hangs up this often without a word is not going to answer.
const MAX_SILENT_RECONNECTS = 5;
const STREAMS = ["stdout", "stderr"] as const;

/** The last of one stream: `bytes` begin at offset `start`. */
export interface Tail {
  start: number;
  bytes: Buffer;
}

/** What is known of a process whose keeper has gone. */
export interface Remains {
  exit: ExitStatus;
  oom?: boolean;
  output?: Record<StreamName, Tail>;
}

/** The way to one keeper, whatever the transport. */
export interface Route {
  /** How long the keeper should wait for this client after a lost link: 0 where only its death loses one. */
  holdMs: number;
  /** An open connection, or null if the keeper has gone. */
  connect(): Promise<KeeperConnection | null>;
  remains(processId: string): Promise<Remains>;
}

/** A route that ends with this connection. */
export function routeOver(connection: KeeperConnection): Route {
  return {
    holdMs: 0,
    connect: async () => (connection.isOpen ? connection : null),
    remains: async () => ({ exit: killedStatus() }),
  };
}

export interface ProcessRequest {
  id: string;
  pacing: ValueOf<typeof Pacing>;
  /** Runs this under `id`. Without it, the process must exist. */
  command?: Command;
  /** For a main command that has not started, and so has no terminal yet. */
  tty?: boolean;
  /** Leaves its end and its output with the keeper, for whoever asks later. */
  keeps?: boolean;
  /** Leaves out what it has written so far. */
  fromNow?: boolean;
}

export function checkTerminalSize(cols: unknown, rows: unknown): void {
  for (const count of [cols, rows]) {
    if (!Number.isInteger(count) || Number(count) < 1 || Number(count) > 0xffff) {
      throw invalid("A terminal's cols and rows must be whole numbers from 1 to 65535.");
    }
  }
}

/** A client's attachment to one process. After a lost link it resumes from its offsets. */
export class KeeperProcess extends EventEmitter implements Process {
  readonly id: string;
  tty: boolean;
  /** As the box sees it, once it is attached. */
  pid = 0;
  /** Whether the memory limit ended it. */
  oom = false;
  readonly stdin: InputStream = new InputStream(
    (type, payload) => this.#send(type, payload),
    () => this.tty,
  );
  readonly stdout: OutputStream = this.#output("stdout");
  readonly stderr: OutputStream = this.#output("stderr");

  readonly #route: Route;
  readonly #request: ProcessRequest;
  readonly #key = randomInteger();
  readonly #opened = deferred<boolean>();
  readonly #finished = deferred<ExitStatus>();
  #link: { connection: KeeperConnection; channel: number; attached: boolean } | undefined;
  #exit: ExitStatus | undefined;
  #everAttached = false;
  #over = false;
  #silentReconnects = 0;

  constructor(route: Route, request: ProcessRequest) {
    super();
    this.id = request.id;
    this.tty = request.tty ?? false;
    this.#route = route;
    this.#request = request;
    this.#connect();
  }

  /** True once attached. False if the keeper had gone, in which case the streams hold what it left. */
  get opened(): Promise<boolean> {
    return this.#opened.promise;
  }

  /** Resolves, and never rejects, when nothing more will arrive. */
  get settled(): Promise<void> {
    return this.#finished.promise.then(ignore, ignore);
  }

  get dropped(): Record<StreamName, number> {
    return { stdout: this.stdout.dropped, stderr: this.stderr.dropped };
  }

  wait(options: Abortable = {}): Promise<ExitStatus> {
    this.followUnread();
    return abortable(this.#finished.promise, options.signal);
  }

  /** The caller is waiting for something else, so a stream that it has not read must not hold the process up. */
  followUnread(): void {
    for (const name of STREAMS) this[name].follow();
  }

  async kill(signal: string | number = "SIGTERM"): Promise<void> {
    await this.#control(Request.signal, signalNumber(signal));
  }

  async resize(cols: number, rows: number): Promise<void> {
    checkTerminalSize(cols, rows);
    await this.#control(Request.resize, cols, rows);
  }

  async closeOutput(stream: StreamName): Promise<void> {
    if (!STREAMS.includes(stream)) throw invalid('closeOutput takes "stdout" or "stderr".');
    await this.#control(Request.closeOutput, STREAMS.indexOf(stream));
  }

  detach(): void {
    this.#finish(new HoldfastError("closed", "Detached from the process. Attach again to wait for it."));
  }

  #output(stream: StreamName): OutputStream {
    return new OutputStream({
      acknowledge: (offset) => this.#send(Request.ack, new Writer().u8(STREAMS.indexOf(stream)).u64(offset)),
      onFirstRead: () => this[stream === "stdout" ? "stderr" : "stdout"].follow(),
      onGap: (bytes, modes) => this.emit("gap", { stream, bytes, modes } satisfies Gap),
    });
  }

  #send(type: number, payload?: Writer): void {
    if (this.#link?.attached) this.#link.connection.send(this.#link.channel, type, payload);
  }

  /** Does nothing to a process that has ended, however that comes to light. */
  async #control(type: number, ...values: number[]): Promise<void> {
    if (this.#exit) return;
    const connection = this.#link?.connection ?? (await this.#route.connect());
    const payload = values.reduce((writer, value) => writer.u32(value), new Writer().blob(this.id));
    try {
      await connection?.request(type, payload);
    } catch (error) {
      const gone = error instanceof LinkLost ? !(await this.#route.connect()) : errorCode(error) === "not_found";
      if (!gone) throw error;
    }
  }

  #connect(): void {
    stayingAlive(this.#attach()).catch((error: Error) => this.#onClose(error));
  }

  async #attach(): Promise<void> {
    const connection = await this.#route.connect();
    if (!connection) return this.#takeRemains(await this.#route.remains(this.id));
    if (this.#over) return;

    const channel = connection.openChannel({
      onFrame: (frame) => this.#onFrame(frame),
      onClose: (error) => this.#onClose(error),
    });
    this.#link = { connection, channel, attached: false };
    // The keeper takes an offset that is past the end for the end.
    const offsetOf = ({ received }: OutputStream) => (this.#skips ? Number.MAX_SAFE_INTEGER : received);
    const payload = new Writer()
      .blob(this.id)
      .u64(this.#key)
      .u8(this.#request.pacing)
      .u32(this.#route.holdMs)
      .u64(offsetOf(this.stdout))
      .u64(offsetOf(this.stderr))
      // Counts only if the keeper has forgotten this client, when input that may have arrived is better left out.
      .u64(this.#everAttached ? this.stdin.sent : 0);
    // Once it is known to have run, it is never asked for again: the keeper may have forgotten the id.
    const command = this.#everAttached ? undefined : this.#request.command;
    if (command) connection.send(channel, Request.spawn, writeCommand(payload, command));
    else connection.send(channel, Request.attach, payload);
  }

  #onClose(error: Error): void {
    if (!(error instanceof LinkLost) || ++this.#silentReconnects > MAX_SILENT_RECONNECTS) {
      this.#fail(error);
    } else if (!this.#over) {
      this.#link = undefined;
      this.#connect();
    }
  }

  #onFrame({ type, parts }: Frame): void {
    if (type === Reply.output) {
      const stream = this.#streamAt(parts[0]?.[0]);
      for (const [index, part] of parts.entries()) stream.receive(index === 0 ? part.subarray(1) : part);
      return;
    }
    const reader = new Reader(parts);
    switch (type) {
      case Reply.attached:
        this.#onAttached(reader);
        break;
      case Reply.gap:
        this.#streamAt(reader.u8()).receiveGap(reader.u64(), readModes(reader));
        break;
      case Reply.exit:
        this.#exit = readExit(reader);
        this.oom = readLateFlag(reader);
        for (const name of STREAMS) this[name].expectEnd();
        break;
      case Reply.end:
        if (this.#exit) this.#finish(this.#exit);
        else this.detach();
        break;
      case Reply.inputAck:
        this.stdin.acknowledge(reader.u64());
        break;
      case Reply.inputClosed:
        this.stdin.refuse();
        break;
      case Reply.error:
        this.#fail(readRefusal(reader));
    }
  }

  #streamAt(index: number | undefined): OutputStream {
    const name = STREAMS[index ?? -1];
    if (!name) throw protocolError("output for an unknown stream");
    return this[name];
  }

  get #skips(): boolean {
    return !!this.#request.fromNow && !this.#everAttached;
  }

  #onAttached(reader: Reader): void {
    if (this.#link?.attached) throw protocolError("a second answer to one attach");
    if (this.#link) this.#link.attached = true;
    this.pid = reader.u32();
    this.tty = reader.u8() !== 0 || this.tty;
    if (this.#skips) for (const name of STREAMS) this[name].skipTo(reader.u64());
    this.#everAttached = true;
    this.#silentReconnects = 0;
    this.stdin.resend();
    this.#opened.resolve(true);
  }

  #takeRemains({ exit, oom = false, output }: Remains): void {
    if (this.#over) return;
    for (const name of STREAMS) {
      const [stream, tail] = [this[name], output?.[name]];
      if (!tail) continue;
      if (tail.start > stream.received) stream.receiveGap(tail.start - stream.received, "");
      stream.receive(tail.bytes.subarray(stream.received - tail.start));
    }
    this.#opened.resolve(false);
    // An exit comes ahead of the last output. With no record of that, to pass it on would pass a part off as the whole.
    this.#exit = output ? (this.#exit ?? exit) : exit;
    this.oom ||= oom;
    this.#finish(this.#exit);
  }

  /** A reader must not take a failure for the end of the output. */
  #fail(error: Error): void {
    if (this.#over) return;
    for (const name of STREAMS) this[name].on("error", ignore).destroy(error);
    this.#finish(error);
  }

  #finish(outcome: ExitStatus | Error): void {
    if (this.#over) return;
    this.#over = true;
    if (this.#link) {
      const sawEnd = outcome instanceof Error || this.#request.keeps ? 0 : 1;
      this.#link.connection.send(this.#link.channel, Request.detach, new Writer().u8(sawEnd));
      this.#link.connection.closeChannel(this.#link.channel);
      this.#link = undefined;
    }
    this.stdin.refuse();
    for (const name of STREAMS) this[name].finish();
    if (outcome instanceof Error) {
      this.#opened.reject(outcome);
      this.#finished.reject(outcome);
    } else {
      this.#finished.resolve(outcome);
    }
  }
}

export function ranOutOfMemory(process: Process): boolean {
  return process instanceof KeeperProcess && process.oom;
}

export function readModes(reader: Reader): string {
  const modes = reader.blob();
  if (modes.length > 256) throw protocolError("too many terminal modes");
  return modes.toString("latin1");
}
