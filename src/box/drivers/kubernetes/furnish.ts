// Does in a new Pod what only its own files can decide, before anything runs there.
import type { Socket } from "node:net";
import { HoldfastError } from "../../../api/errors.ts";
import { KeeperConnection } from "../../../keeper/connection.ts";
import { type FileSession, openFiles } from "../../../keeper/files/session.ts";
import { routeOver } from "../../../keeper/process.ts";
import { Program } from "../../../keeper/protocol.ts";
import { ignore, within } from "../../../support/async.ts";
import { accountIn } from "../../accounts.ts";
import { workerCommand } from "../../commands.ts";
import type { BoxSpec } from "../../spec.ts";
import type { BootReport } from "./errands.ts";

const PATIENCE_MS = 30_000;
// The kubelet's and the runtime's, and not the image's.
const FOREIGN_VARIABLE = /^(KUBERNETES_\w+|HOME|HOSTNAME)$/;
const APT_SETTINGS = "/etc/apt/apt.conf.d/00holdfast";
// apt's downloader would change its user, and so become a process that the keeper may not look into.
const APT_AS_ROOT = 'APT::Sandbox::User "root";\n';

export type Findings = Pick<BoxSpec, "user" | "image">;

function imageWith({ image }: BoxSpec, { variables }: BootReport): BoxSpec["image"] {
  if (!image || image.digest) return image;
  const pairs = variables.map((text) => text.split(/=(.*)/s, 2));
  const own = pairs.filter(([name = "", value]) => value !== undefined && !FOREIGN_VARIABLE.test(name));
  return { ...image, env: Object.fromEntries(own) };
}

/** A new claim is root's, and so is a folder that the keeper made for a user it had yet to learn of. */
async function handOver(session: FileSession, { mounts, restrictions }: BoxSpec, { uid, gid }: BoxSpec["user"]) {
  const volumes = mounts.filter(({ mode }) => mode === "rw").map(({ target }) => target);
  const made = restrictions?.paths.filter(({ make }) => make).map(({ path }) => path) ?? [];
  const give = async (path: string) => {
    const { uid: owner, mode } = await session.stat({ path });
    const isShared = mode & 0o1000;
    if (owner === 0 && !isShared && (await session.isEmpty(path)))
      await session.call("own", { path, owner: { uid, gid } });
  };
  for (const path of uid === 0 ? [] : [...volumes, ...made]) await give(path).catch(ignore);
}

/** It takes over `stream`, which leads to the keeper. */
export async function furnish(stream: Socket, spec: BoxSpec, report: BootReport): Promise<Findings> {
  const keeper = new KeeperConnection(stream);
  const [route, { toFind }] = [routeOver(keeper), spec.user];
  const work = async () => {
    const user = toFind === undefined ? spec.user : await accountIn(spec, { route, release: async () => {} }, toFind);
    const session = openFiles(route, { ...workerCommand(spec, Program.files, "files"), uid: 0, gid: 0 });
    await handOver(session, spec, user);
    // It fails where there is no apt, or where a policy keeps that from working anyway.
    await session.write({ path: APT_SETTINGS }, [APT_AS_ROOT]).catch(ignore);
    session.close();
    return { user, image: imageWith(spec, report) };
  };
  const findings = await within(PATIENCE_MS, work()).finally(() => keeper.close());
  if (findings) return findings;
  throw new HoldfastError("unavailable", "Its image's /etc, or one of its volumes, could not be read in time.");
}
