// Relays the keeper's protocol between a client and a keeper. What the keeper says passes untouched. What the client
// says is read frame by frame: each command is completed from the box's record, and audited before it is sent on.
import type { Duplex } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import { HoldfastError } from "../../api/errors.ts";
import type { BoxRecord } from "../../box/store.ts";
import { type Command, readCommand, writeCommand } from "../../keeper/messages.ts";
import { PROTOCOL_VERSION, Program, Request, Right, Stdin } from "../../keeper/protocol.ts";
import { type Frame, FrameDecoder, Reader, Writer } from "../../keeper/wire.ts";
import type { Tunnel } from "../../remote/tunnel.ts";
import { transactLazily } from "../../store/database.ts";
import { ignore, within } from "../../support/async.ts";
import { errorCode } from "../../support/failures.ts";
import type { Fields } from "../../support/json.ts";
import { requireRole } from "../access/roles.ts";
import type { Call } from "../call.ts";
import { CALLER_LEFT, presentable } from "../failures.ts";
import { refuseMainProcess } from "../workspaces/record.ts";
import { touch } from "./activity.ts";

// After the process's id: its key, its pacing, its hold and three offsets.
const ATTACHMENT_BYTES = 8 + 1 + 4 + 3 * 8;
// Finding a user reads the box's own files, and every other channel waits meanwhile.
const LOOKUP_PATIENCE_MS = 10_000;
// As many as a keeper has attachments.
const MAX_CHANNELS = 4096;
const MAX_PROGRAM_CHARACTERS = 200;
const TOUCH_MS = 1000;
// Other clients get their turn between these, however many small frames one holds.
const SLICE_BYTES = 64 * 1024;
const FRAMES_PER_TURN = 256;
// The keeper would refuse the others too, and nothing would record that.
const PASSED = new Set<number>(
  (
    [
      "hello",
      "status",
      "list",
      "attach",
      "detach",
      "ack",
      "input",
      "inputEnd",
      "signal",
      "resize",
      "closeOutput",
      "measure",
    ] as const
  ).map((name) => Request[name]),
);

export interface KeeperGrant {
  call: Call;
  record: BoxRecord;
  /** Nothing has been sent on it yet. */
  keeper: Duplex;
  /** Otherwise the client only watches. */
  mayUse: boolean;
  isWorkspace: boolean;
}

function byApiOnly(): HoldfastError {
  return new HoldfastError("permission_denied", "That request is not relayed. Use the API's own route for it.");
}

class Relay {
  readonly #grant: KeeperGrant;
  readonly #tunnel: Tunnel;
  /** The channels whose traffic is activity, each with what ends that. */
  readonly #busy = new Map<number, () => void>();
  #touchedAt = 0;

  constructor(grant: KeeperGrant, tunnel: Tunnel) {
    this.#grant = grant;
    this.#tunnel = tunnel;
  }

  async run(): Promise<void> {
    const { call, record, keeper, mayUse } = this.#grant;
    const { signal, gateway } = call;
    // The first greeting fixes the rights. Starting, stopping and revising go by the API, where they are recorded.
    const rights = Right.observe | (mayUse ? Right.use : 0);
    keeper.write(new Writer().u32(PROTOCOL_VERSION).u32(rights).frame(0, Request.hello));
    // It has neither an end nor an error if it is hung up, as when a Pod has gone.
    keeper.on("error", ignore).on("close", () => this.#tunnel.end());
    keeper.pipe(this.#tunnel);
    keeper.on("data", () => this.#busy.size > 0 && gateway.traffic.note(record.id));
    const cut = () => {
      if (signal.reason === CALLER_LEFT) return;
      // A client whose access could not be checked is only hung up on, and resumes once it can be.
      if (errorCode(signal.reason) !== "unavailable") this.#tunnel.refuse(signal.reason);
      this.#tunnel.destroy();
      keeper.destroy();
    };
    if (signal.aborted) cut();
    signal.addEventListener("abort", cut);
    const decoder = new FrameDecoder();
    try {
      let handled = 0;
      for await (const chunk of this.#tunnel as AsyncIterable<Buffer>) {
        for (let start = 0; start < chunk.length && keeper.writable; start += SLICE_BYTES) {
          for (const frame of decoder.decode(chunk.subarray(start, start + SLICE_BYTES))) {
            if (keeper.writable) await this.#handle(frame);
            if (++handled % FRAMES_PER_TURN === 0) await nextTurn();
          }
        }
      }
    } finally {
      for (const release of this.#busy.values()) release();
      // What the client sent last, such as that it has seen an end, is still delivered.
      keeper
        .unpipe()
        .resume()
        .end(() => keeper.destroy());
    }
  }

  async #handle(frame: Frame): Promise<void> {
    const { channel, type } = frame;
    const { call, record } = this.#grant;
    try {
      if (type === Request.spawn) return await this.#spawn(frame);
      if (!PASSED.has(type)) await this.#pace().then(() => Promise.reject(byApiOnly()));
      if (type === Request.attach) await this.#attach(frame);
      if (type === Request.signal) await this.#signal(frame);
    } catch (error) {
      const failure = presentable(error, "keeper.connect");
      await call
        .audit(call.database, { outcome: "refused", detail: { ...call.detail, code: failure.code } })
        .catch(ignore);
      return this.#tunnel.refuse(failure, channel);
    }
    if (type === Request.input && this.#grant.mayUse) call.gateway.traffic.note(record.id);
    if (type === Request.detach) this.#release(channel);
    const payload = frame.parts.reduce((writer, part) => writer.raw(part), new Writer());
    await this.#send(payload.frame(channel, type));
  }

  /** It waits for a keeper that is not reading, and so holds the client up too. */
  #send(frame: Buffer): Promise<unknown> {
    return new Promise((resolve) => this.#grant.keeper.write(frame, resolve));
  }

  #mark(channel: number, release: () => void): void {
    this.#release(channel);
    if (this.#busy.size < MAX_CHANNELS) this.#busy.set(channel, release);
    else release();
  }

  #release(channel: number): void {
    this.#busy.get(channel)?.();
    this.#busy.delete(channel);
  }

  #pace(): Promise<void> {
    const { gateway, caller } = this.#grant.call;
    return gateway.rateLimit.wait(`${caller.holderId} frames`);
  }

  async #audit(action: string, detail: Fields, isActivity: boolean): Promise<void> {
    const { call, record } = this.#grant;
    // Commands in quick succession are like traffic, which is written down once in a while.
    const touches = isActivity && Date.now() - this.#touchedAt > TOUCH_MS;
    if (touches) this.#touchedAt = Date.now();
    else if (isActivity) call.gateway.traffic.note(record.id);
    await transactLazily(call.database, async (queries) => {
      await call.audit(queries, { action, detail: { ...call.detail, ...detail } });
      if (touches) await touch(queries, record.id);
    });
  }

  async #attach({ channel, parts }: Frame): Promise<void> {
    const { call, record, mayUse } = this.#grant;
    await this.#pace();
    await this.#audit("commands.attach", { process: this.#processIn(new Reader(parts)) }, false);
    if (mayUse && record.spec.tty) this.#mark(channel, call.gateway.traffic.hold(record.id));
  }

  async #signal({ parts }: Frame): Promise<void> {
    await this.#pace();
    this.#requireUse();
    const reader = new Reader(parts);
    await this.#audit("commands.signal", { process: this.#processIn(reader), signal: reader.u32() }, false);
  }

  #processIn(reader: Reader): string {
    const id = reader.text().slice(0, 64);
    if (this.#grant.isWorkspace) refuseMainProcess(id);
    return id;
  }

  #requireUse(): void {
    if (!this.#grant.mayUse) requireRole({ role: "viewer" }, "member", "Running a command");
  }

  async #spawn({ channel, parts }: Frame): Promise<void> {
    await this.#pace();
    this.#requireUse();
    const reader = new Reader(parts);
    const [id, attachment, asked] = [reader.text(), reader.raw(ATTACHMENT_BYTES), readCommand(reader)];
    if (asked.program === Program.trust) throw byApiOnly();
    const command = await this.#complete(asked);
    // The arguments may hold secrets.
    const program = asked.argv[0]?.slice(0, MAX_PROGRAM_CHARACTERS);
    const worker = Object.entries(Program).find(([, number]) => number === asked.program)?.[0];
    if (asked.program === Program.command) {
      await this.#audit(
        "commands.exec",
        { process: id.slice(0, 64), program, uid: command.uid, tty: !!command.terminal },
        true,
      );
    } else {
      await this.#audit(`keeper.${worker}`, asked.program === Program.files ? {} : { to: program }, true);
      this.#mark(channel, ignore);
    }
    await this.#send(writeCommand(new Writer().blob(id).raw(attachment), command).frame(channel, Request.spawn));
  }

  async #complete({ program, argv, env, cwd, user, stdin, terminal, timeoutMs, tethered }: Command): Promise<Command> {
    const { call, record } = this.#grant;
    const { lifecycle } = call.tenant;
    const wish = { env, cwd: cwd || undefined, user: user || undefined, stdin: stdin !== Stdin.closed, tty: terminal };
    const lookup = new AbortController();
    const completing = lifecycle.commandFor(record, argv, {
      ...wish,
      timeoutMs: timeoutMs ?? undefined,
      signal: lookup.signal,
    });
    const command = await within(LOOKUP_PATIENCE_MS, completing);
    if (command) return { ...command, program, tethered, ...(program !== Program.command && { env: {} }) };
    lookup.abort();
    throw new HoldfastError("unavailable", "The box's /etc/passwd could not be read in time. Leave the user out.");
  }
}

/** Resolves when either end has gone. */
export function relayKeeper(grant: KeeperGrant, tunnel: Tunnel): Promise<void> {
  return new Relay(grant, tunnel).run().catch(ignore);
}
