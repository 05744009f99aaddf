// The methods on files, other than those that move their contents or watch them.
import { posix } from "node:path";
import { z } from "zod";
import { HoldfastError } from "../../../api/errors.ts";
import { execCommand } from "../../../box/commands.ts";
import { collect } from "../../../keeper/collect.ts";
import { KeeperProcess } from "../../../keeper/process.ts";
import { FileFlag, Pacing } from "../../../keeper/protocol.ts";
import { errnoNameOf, invalid } from "../../../support/failures.ts";
import { printable, quoted, randomId } from "../../../support/text.ts";
import { filesWorker } from "../user.ts";
import type { Method } from "./method.ts";
import type { Rpc } from "./rpc.ts";
import { nullIfAbsent, UserFiles } from "./user-files.ts";
import type { Visit } from "./visit.ts";

const MAX_COMPLAINT_BYTES = 1024;

const path = z.string().default("");
const AT_PATH = z.object({ path });
const LISTING = z.object({ path, depth: z.int().min(0).default(1) });
const MOVE = z.object({ source: z.string().min(1), destination: z.string().min(1) });
// An empty one would stand for the user's home.
const REMOVAL = z.object({ path: z.string().min(1) });

/** Audits the call, and gives the path in full. */
export async function filesAt(visit: Visit, given: string): Promise<[files: UserFiles, path: string]> {
  const path = visit.resolve(given);
  await visit.audit({ path });
  return [new UserFiles(visit.openFiles(), visit.user), path];
}

async function stat(visit: Visit, rpc: Rpc): Promise<object> {
  const [files, path] = await filesAt(visit, (await rpc.read(AT_PATH)).path);
  return { entry: await files.describe(path) };
}

async function listDir(visit: Visit, rpc: Rpc): Promise<object> {
  const asked = await rpc.read(LISTING);
  const [files, path] = await filesAt(visit, asked.path);
  await files.requireFolder(path);
  return { entries: await files.list(path, asked.depth) };
}

async function makeDir(visit: Visit, rpc: Rpc): Promise<object> {
  const [files, path] = await filesAt(visit, (await rpc.read(AT_PATH)).path);
  if (!(await files.makeFolder(path))) throw new HoldfastError("already_exists", `${quoted(path)} is there already.`);
  return { entry: await files.describe(path) };
}

/** No folder of the image's own can be renamed, and nothing can be between volumes. `mv` copies those. */
async function moveByCopying(visit: Visit, source: string, destination: string): Promise<void> {
  const { uid, gid, groups } = filesWorker(visit.call.tenant, visit.spec, visit.user);
  const command = { ...execCommand(visit.spec, ["mv", "-fT", source, destination], { cwd: "/" }), uid, gid, groups };
  const process = new KeeperProcess(visit.route, { id: randomId(), pacing: Pacing.paced, command });
  const { exitCode, stderr } = await collect(process, {
    maxOutputBytes: MAX_COMPLAINT_BYTES,
    signal: visit.call.signal,
  });
  if (exitCode !== 0) throw invalid(`Cannot move ${quoted(source)}: ${printable(stderr.trim())}`);
}

async function move(visit: Visit, rpc: Rpc): Promise<object> {
  const asked = await rpc.read(MOVE);
  const destination = visit.resolve(asked.destination);
  const [files, source] = await filesAt(visit, asked.source);
  await files.session.stat({ path: source, flags: FileFlag.noFollow });
  await files.makeFolder(posix.dirname(destination));
  await files.session.call("rename", { path: source, other: destination }).catch((error) => {
    if (errnoNameOf(error) !== "EXDEV") throw error;
    return moveByCopying(visit, source, destination);
  });
  return { entry: await files.describe(destination) };
}

async function remove(visit: Visit, rpc: Rpc): Promise<object> {
  const [files, path] = await filesAt(visit, (await rpc.read(REMOVAL)).path);
  await files.session.call("remove", { path, flags: FileFlag.recursive }).catch(nullIfAbsent);
  return {};
}

export const FILE_METHODS: Record<string, Method> = {
  Stat: ["files.list", stat],
  ListDir: ["files.list", listDir],
  MakeDir: ["files.write", makeDir],
  Move: ["files.move", move],
  Remove: ["files.remove", remove],
};
