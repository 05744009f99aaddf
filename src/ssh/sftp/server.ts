// The sftp subsystem, over one file worker. The image needs no sftp-server, nor any other program.
import { HoldfastError } from "../../api/errors.ts";
import { HandleFrame, Program } from "../../keeper/protocol.ts";
import { errorCode, errorMessage } from "../../support/failures.ts";
import type { Channel } from "../channel.ts";
import type { Login } from "../login.ts";
import { type PacketReader, PacketWriter, packetsOf } from "../packets.ts";
import { type Context, EXTENSIONS, MAX_PACKET_BYTES, OPERATIONS, type Reply, Status, status } from "./operations.ts";
import { FileWorker } from "./worker.ts";

const [INIT, VERSION, EXTENDED] = [1, 2, 200];
const SFTP_VERSION = 3;
// As many as OpenSSH's client sends ahead. With a packet each, they hold 16 MiB at most.
const MAX_UNDER_WAY = 64;

const STATUSES: Record<string, number> = {
  ENOENT: Status.noSuchFile,
  ENOTDIR: Status.noSuchFile,
  ELOOP: Status.noSuchFile,
  EACCES: Status.denied,
  EPERM: Status.denied,
  EROFS: Status.denied,
  ENOSYS: Status.unsupported,
  invalid_argument: Status.badMessage,
};

function greeting(): Buffer {
  const packet = new PacketWriter().u8(VERSION).u32(SFTP_VERSION);
  for (const [name, [version]] of EXTENSIONS) packet.string(name).string(version);
  return packet.packet();
}

async function carryOut(type: number, packet: PacketReader, context: Context): Promise<Reply> {
  try {
    const operation = type === EXTENDED ? EXTENSIONS.get(packet.string().toString())?.[1] : OPERATIONS.get(type);
    return operation ? await operation(packet, context) : status(Status.unsupported, "Operation unsupported");
  } catch (error) {
    return status(STATUSES[errorCode(error) ?? ""] ?? Status.failure, errorMessage(error));
  }
}

async function answerAll(channel: Channel, context: Context): Promise<void> {
  const underWay: Promise<void>[] = [];
  for await (const packet of packetsOf(channel.input(), MAX_PACKET_BYTES)) {
    // In an INIT, the client's version stands where the id does.
    const [type, id] = [packet.u8(), packet.u32()];
    const frame = (reply: Reply) => new PacketWriter().u8(reply.type).u32(id).raw(reply.body.bytes()).packet();
    const answer = type === INIT ? greeting() : carryOut(type, packet, context).then(frame);
    // Some clients expect their answers in order.
    const sent = Promise.all([answer, underWay.at(-1)]).then(([bytes]) => channel.send(bytes));
    if (underWay.push(sent) >= MAX_UNDER_WAY) await underWay.shift();
  }
  await underWay.at(-1);
}

/** An older worker would also ignore the flags that keep a rename from replacing a file. */
async function requireHandles(files: FileWorker): Promise<void> {
  await files.ask(HandleFrame.describe, { path: Buffer.from("/") }).catch((error) => {
    if (errorCode(error) !== "ENOSYS") throw error;
    throw new HoldfastError("unsupported", "The box was started by an older Holdfast that has no SFTP. Restart it.");
  });
}

/** Resolves when the client has had all of its answers. */
export async function serveSftp(channel: Channel, login: Login): Promise<void> {
  const files = new FileWorker(await login.startWorker(Program.files, ["files"]));
  try {
    await requireHandles(files);
    const lost = files.ended.then((error) => Promise.reject(error));
    await Promise.race([answerAll(channel, { files, folder: login.folder }), lost]);
  } finally {
    files.close();
  }
}
