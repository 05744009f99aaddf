// The workbench's WebSocket: the terminals that a client watches, and word of all that it may see.
import type { WebSocket } from "ws";
import { z } from "zod";
import { HoldfastError } from "../../api/errors.ts";
import { cols, MAX_PANES, rows } from "../../api/operations/terminals.ts";
import {
  BEAT_MS,
  CHANNEL_BYTES,
  type ClientMessage,
  type GatewayMessage,
  MAX_INPUT_MESSAGE_BYTES,
  type Subject,
  WORKBENCH_VERSION,
} from "../../api/workbench.ts";
import type { Colors } from "../../hosts/terminals/emulator.ts";
import { transactLazily } from "../../store/database.ts";
import { ignore } from "../../support/async.ts";
import { errorCode, invalid } from "../../support/failures.ts";
import { fieldsOf, parseJson } from "../../support/json.ts";
import { requireRole } from "../access/roles.ts";
import type { Caller } from "../access/tokens.ts";
import type { Call } from "../call.ts";
import { CALLER_LEFT, presentable } from "../failures.ts";
import type { HeldHost } from "./held-host.ts";
import type { HeldTerminal } from "./held-terminal.ts";
import { maySeeHost } from "./host-record.ts";
import { Pane } from "./pane.ts";
import { deskOf, missingTerminal, terminalFor, visibility } from "./places.ts";

// Past the first, no more output is sent for now. Only a client that does not read comes to the second.
const CROWDED_BYTES = 2 * 1024 * 1024;
const MAX_UNSENT_BYTES = 64 * 1024 * 1024;
const MAX_SILENT_BEATS = 10;
const MAX_TEXT_BYTES = 4096;

const channel = z.int().min(1).max(0xffff_ffff);
const color = z.string().regex(/^#[\da-f]{6}$/i);
const MESSAGES = {
  watch: z.object({ type: z.literal("watch"), channel, terminal: z.string().regex(/^[^\0]{1,160}$/) }),
  unwatch: z.object({ type: z.literal("unwatch"), channel }),
  drawn: z.object({ type: z.literal("drawn"), channel, bytes: z.int().min(0) }),
  resize: z.object({ type: z.literal("resize"), channel, cols, rows }),
  seen: z.object({ type: z.literal("seen"), channel }),
  colors: z.object({ type: z.literal("colors"), foreground: color, background: color }),
} satisfies Record<ClientMessage["type"], z.ZodType<ClientMessage>>;

interface Watched {
  held: HeldTerminal;
  pane: Pane;
  onGone(): void;
}

class WorkbenchSocket {
  readonly #call: Call;
  readonly #webSocket: WebSocket;
  readonly #watched = new Map<number, Watched>();
  #caller: Caller;
  #maySee: (held: HeldTerminal) => Promise<boolean>;
  #colors: Colors | undefined;
  /** Messages take effect in order, so these wait for one that has to ask the database. */
  #waiting: (() => unknown)[] | undefined;
  #silentBeats = 0;

  constructor(call: Call, webSocket: WebSocket) {
    [this.#call, this.#caller, this.#webSocket, this.#maySee] = [call, call.caller, webSocket, visibility(call)];
  }

  async run(): Promise<void> {
    const [call, webSocket, desk] = [this.#call, this.#webSocket, deskOf(this.#call)];
    const onHost = ({ record, view }: HeldHost) =>
      maySeeHost(this.#caller, record) && this.#tell({ type: "host", host: view });
    const onTerminal = (held: HeldTerminal) =>
      this.#maySee(held).then((may) => may && this.#tell({ type: "terminal", terminal: held.view }), cut);
    const onChanged = (subject: Subject, memberId = call.caller.holderId) =>
      memberId === call.caller.holderId && this.#tell({ type: "changed", subject });
    const cut = () => {
      const { reason } = call.signal;
      if (reason && reason !== CALLER_LEFT && errorCode(reason) !== "unavailable") this.#refuse(0, reason, true);
      for (const number of this.#watched.keys()) this.#unwatch(number);
      webSocket.close();
    };
    desk.on("host", onHost).on("terminal", onTerminal).on("changed", onChanged);
    call.stillMay = (caller) => this.#recheck(caller);
    call.signal.addEventListener("abort", cut);
    const timer = setInterval(() => this.#beat(), BEAT_MS);
    webSocket.on("error", ignore).on("pong", () => {
      this.#silentBeats = 0;
    });
    webSocket.on("message", (data: Buffer, isBinary) => this.#inTurn(() => this.#hear(data, isBinary)));
    if (call.signal.aborted) cut();
    else this.#tell({ type: "hello", version: WORKBENCH_VERSION });

    await new Promise((resolve) => webSocket.once("close", resolve));
    clearInterval(timer);
    desk.off("host", onHost).off("terminal", onTerminal).off("changed", onChanged);
    for (const number of this.#watched.keys()) this.#unwatch(number);
  }

  get #isOpen(): boolean {
    return this.#webSocket.readyState === this.#webSocket.OPEN && !this.#call.signal.aborted;
  }

  #tell(message: GatewayMessage): void {
    if (this.#webSocket.bufferedAmount > MAX_UNSENT_BYTES) this.#webSocket.terminate();
    else this.#webSocket.send(JSON.stringify(message));
  }

  #refuse(channel: number, error: unknown, ended: boolean): void {
    const { code, message } = presentable(error, "workbench.connect");
    this.#tell({ type: "refused", channel, ended, error: { code, message } });
  }

  #beat(): void {
    if (!this.#waiting && ++this.#silentBeats > MAX_SILENT_BEATS) this.#webSocket.terminate();
    if (!this.#isOpen) return;
    this.#webSocket.ping();
    this.#tell({ type: "beat" });
    for (const { pane } of this.#watched.values()) pane.catchUp();
  }

  /** After any change to who may do what. */
  async #recheck(caller: Caller): Promise<void> {
    const maySee = visibility(this.#call, caller);
    [this.#caller, this.#maySee] = [caller, maySee];
    for (const { held, onGone } of [...this.#watched.values()]) if (!(await maySee(held))) onGone();
  }

  #inTurn(work: () => unknown): void {
    this.#waiting?.push(work);
    const outcome = this.#waiting ? undefined : work();
    if (!(outcome instanceof Promise)) return;
    const waiting: (() => unknown)[] = [];
    this.#waiting = waiting;
    this.#webSocket.pause();
    void outcome.finally(() => {
      this.#waiting = undefined;
      this.#webSocket.resume();
      for (const next of waiting) this.#inTurn(next);
    });
  }

  /** It never throws or rejects. */
  #hear(data: Buffer, isBinary: boolean): Promise<void> | undefined {
    if (!this.#isOpen) return undefined;
    const fields = isBinary || data.length > MAX_TEXT_BYTES ? {} : fieldsOf(parseJson(data));
    const number =
      isBinary && data.length >= CHANNEL_BYTES ? data.readUInt32LE() : (channel.safeParse(fields.channel).data ?? 0);
    try {
      if (isBinary) this.#type(number, data.subarray(CHANNEL_BYTES));
      else if (typeof fields.type === "string" && Object.hasOwn(MESSAGES, fields.type)) {
        const { data: message } = MESSAGES[fields.type as ClientMessage["type"]].safeParse(fields);
        if (!message) throw invalid(`A "${fields.type}" message has a field that is missing or out of range.`);
        return this.#obey(message)?.catch((error) => this.#refuse(number, error, !this.#watched.has(number)));
      }
    } catch (error) {
      this.#refuse(number, error, number > 0 && !this.#watched.has(number));
    }
    return undefined;
  }

  #obey(message: ClientMessage): Promise<void> | undefined {
    if (message.type === "watch") return this.#watch(message.channel, message.terminal);
    if (message.type === "colors") {
      this.#colors = message;
      for (const { held } of this.#watched.values()) this.#lendColors(held);
      return undefined;
    }
    // A channel that has just ended may still be spoken to.
    const watched = this.#watched.get(message.channel);
    if (!watched) return undefined;
    const { terminal } = watched.held;
    if (message.type === "unwatch") this.#unwatch(message.channel);
    else if (message.type === "drawn") watched.pane.drawn(message.bytes);
    else if (this.#caller.role === "viewer") return undefined;
    else if (message.type === "seen") terminal.activity.seen();
    else if (terminal.status !== "unknown") terminal.resize(message);
    return undefined;
  }

  #type(number: number, input: Buffer): void {
    const { held } = this.#watched.get(number) ?? {};
    if (!held) return;
    requireRole(this.#caller, "member", "Typing into a terminal");
    if (input.length > MAX_INPUT_MESSAGE_BYTES)
      throw invalid("A message has at most 64 KiB of input. Send it in pieces.");
    held.terminal.type(input);
  }

  #lendColors({ terminal }: HeldTerminal): void {
    if (this.#colors && this.#caller.role !== "viewer") terminal.setColors(this.#colors);
  }

  async #watch(channel: number, id: string): Promise<void> {
    const call = this.#call;
    if (this.#watched.has(channel)) throw invalid(`Channel ${channel} is in use. Choose another.`);
    if (this.#watched.size >= MAX_PANES)
      throw new HoldfastError(
        "limit_exceeded",
        `A connection watches at most ${MAX_PANES} terminals. Close some panes.`,
      );
    await call.gateway.rateLimit.wait(`${call.caller.holderId} frames`);
    const caller = this.#caller;
    const held = await terminalFor(call, id, caller);
    await transactLazily(call.database, (queries) => call.audit(queries, { action: "terminals.watch", target: id }));
    if (caller !== this.#caller) return this.#watch(channel, id);
    if (!this.#isOpen) return;
    if (deskOf(call).terminals.get(id) !== held) throw missingTerminal(id);

    const header = Buffer.alloc(CHANNEL_BYTES);
    header.writeUInt32LE(channel);
    const pane = new Pane(held.terminal, {
      isCrowded: () => this.#webSocket.bufferedAmount > CROWDED_BYTES,
      tell: (type, { cols, rows }) => this.#tell({ type, channel, cols, rows }),
      show: (bytes) => this.#webSocket.send(Buffer.concat([header, bytes])),
    });
    const onGone = () => {
      if (this.#unwatch(channel) && !call.gateway.closing.aborted) this.#refuse(channel, missingTerminal(id), true);
    };
    this.#watched.set(channel, { held: held.once("gone", onGone), pane, onGone });
    this.#lendColors(held);
  }

  #unwatch(channel: number): boolean {
    const watched = this.#watched.get(channel);
    watched?.pane.close();
    watched?.held.off("gone", watched.onGone);
    return this.#watched.delete(channel);
  }
}

/** Resolves when the client has gone. */
export function serveWorkbench(call: Call, webSocket: WebSocket): Promise<void> {
  return new WorkbenchSocket(call, webSocket).run();
}
