// A guest that a test plays, frame by frame, behind the host's real keeper. Unless told to lie, it is an honest keeper
// of a box that runs nothing.
import * as fs from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { Phase, Reason, Refusal, Reply, Request } from "../../src/keeper/protocol.ts";
import { FrameDecoder, Reader, Writer } from "../../src/keeper/wire.ts";
import { setVariable } from "../images/support.ts";
import { tempFolder } from "../support/machine.ts";
import { compiled, equip, openMachines } from "./rig.ts";

/** As in keeper/vm/port.h. */
export const Port = { open: 1, data: 2, credit: 3, close: 5, setup: 16, ready: 33, summon: 34, finished: 37 };

/** One client's connection, as the guest has it. */
class Lane {
  isClosed = false;
  /** Otherwise the host soon has to stop reading this client. */
  givesCredit = true;
  readonly decoder = new FrameDecoder();
  readonly guest: Guest;
  readonly id: number;

  constructor(guest, id) {
    [this.guest, this.id] = [guest, id];
  }

  reply(channel, type, payload = new Writer()) {
    this.guest.send(this.id, Port.data, new Writer().raw(payload.frame(channel, type)));
  }

  hangUp() {
    this.guest.send(this.id, Port.close);
  }
}

export function refuse(lane, channel) {
  lane.reply(channel, Reply.error, new Writer().u8(Refusal.forbidden).u32(0));
}

class Guest {
  phase: number = Phase.prepared;
  generation = 1;
  /** By request. Each takes the place of the honest answer. */
  lies = {};
  /** The lane and channel of whoever last asked to supervise, and the revisions that it has said it goes by. */
  supervisor = undefined;
  socket = undefined;
  readonly #lanes = new Map();

  attend(socket) {
    const decoder = new FrameDecoder();
    this.socket = socket.on("error", () => {});
    socket.on("data", (chunk) => {
      for (const frame of decoder.decode(chunk)) this.#hear(frame);
    });
  }

  send(channel, type, payload = new Writer()) {
    return this.socket.write(payload.frame(channel, type));
  }

  state(phase = this.phase) {
    const reason = phase === Phase.ended ? Reason.stopped : Reason.none;
    const startedAt = phase === Phase.prepared ? 0 : 1;
    return new Writer().u64(this.generation).u8(phase).u8(reason).u8(0).u8(0).u8(0).u64(startedAt).u64(0).u8(0);
  }

  notify(revision) {
    const { lane, channel } = this.supervisor;
    lane.reply(channel, Reply.policy, new Writer().u64(this.generation).u64(1).u64(revision));
  }

  #hear({ channel, type, parts }) {
    if (type === Port.setup) (this.lies.boot ?? (() => this.send(0, Port.ready)))();
    if (type === Port.open) this.#lanes.set(channel, new Lane(this, channel));
    const lane = this.#lanes.get(channel);
    if (type === Port.close) lane.isClosed = true;
    if (type !== Port.data) return;
    const bytes = Buffer.concat(parts);
    if (lane.givesCredit) this.send(channel, Port.credit, new Writer().u32(bytes.length));
    for (const request of lane.decoder.decode(bytes)) {
      const lie = this.lies[request.type];
      if (lie) lie(lane, request.channel);
      else this.#answer(lane, request);
    }
  }

  #answer(lane, { channel, type, parts }) {
    if (type === Request.hello) lane.reply(0, Reply.welcome, new Writer().u32(1).u32(15));
    if (type === Request.start) this.phase = Phase.running;
    if (type === Request.stop) this.phase = Phase.ended;
    if ([Request.status, Request.start, Request.stop].includes(type)) lane.reply(channel, Reply.state, this.state());
    if (type === Request.stop) this.send(0, Port.finished);
    if (type === Request.revise) lane.reply(channel, Reply.revised, new Writer().blob(""));
    if (type === Request.spawn) refuse(lane, channel);
    if (type === Request.list) lane.reply(channel, Reply.processes);
    if (type === Request.supervise) this.supervisor = { lane, channel, applied: [] };
    if (type === Request.applied) this.supervisor.applied.push(new Reader(parts).u64());
  }
}

/** `qemu` is for HOLDFAST_QEMU. */
async function falseGuest() {
  const prefix = tempFolder();
  const [qemu, socket, guest] = [join(prefix, "bin/qemu"), join(prefix, "share/qemu/guest"), new Guest()];
  for (const folder of ["bin", "share/qemu"]) fs.mkdirSync(join(prefix, folder), { recursive: true });
  fs.writeFileSync(qemu, compiled("false-qemu.c"), { mode: 0o755 });
  const server = createServer((port) => guest.attend(port));
  await new Promise((resolve) => server.listen({ path: socket, writableAll: true }, resolve));
  onTestFinished(() => void server.close());
  return { guest, qemu };
}

/** A box that has not started, whose guest is false. */
export async function falseBox(options = {}) {
  const [{ guest, qemu }, home] = [await falseGuest(), await equip()];
  setVariable("HOLDFAST_QEMU", qemu);
  const runtime = await openMachines(home);
  return { guest, home, runtime, box: await runtime.create(options) };
}
