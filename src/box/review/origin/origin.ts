// A patch of what a box has changed in a folder of its image. An untouched box of that image stands for the old side,
// so neither git nor the box's .git is needed.
import { tmpdir } from "node:os";
import { posix } from "node:path";
import { HoldfastError } from "../../../api/errors.ts";
import type { SessionLease } from "../../../keeper/files/files.ts";
import type { FileSession } from "../../../keeper/files/session.ts";
import { FileFlag } from "../../../keeper/protocol.ts";
import { abortable } from "../../../support/async.ts";
import { invalid } from "../../../support/failures.ts";
import { quoted } from "../../../support/text.ts";
import { bytesOf, joined, pathOf } from "../names.ts";
import { paceFor } from "../pace.ts";
import { tell } from "../patch/patch.ts";
import { Spool } from "../versions.ts";
import { Budget, WAY_OUT } from "./limits.ts";
import { nullIfGone, Side } from "./side.ts";
import { type Exec, trackedIn } from "./tracked.ts";
import { differencesIn } from "./walk.ts";

const MAX_CONFIG_BYTES = 64 * 1024;

export interface OriginRequest {
  folder: string;
  leaseBox(): Promise<SessionLease>;
  leaseOrigin(): Promise<SessionLease>;
  execInOrigin: Exec;
  signal: AbortSignal | undefined;
}

function topOf(folder: string): string {
  const top = posix.normalize(folder).replace(/\/$/, "");
  if (top.startsWith("/")) return pathOf(top);
  // The root holds /proc and /dev, which are no part of an image.
  throw invalid(`Cannot compare ${quoted(folder)}. Give the absolute path of a folder below the root, such as /app.`);
}

/** The folder may be a link in the image. One that the box has put in its place is not followed. */
async function entriesAt(folder: string, origin: FileSession, box: FileSession) {
  const path = bytesOf(topOf(folder));
  const look = async (session: FileSession, flags: number) =>
    (await session.stat({ path, flags }).catch(nullIfGone)) ?? undefined;
  const flags = (await look(origin, FileFlag.noFollow))?.type === "symlink" ? 0 : FileFlag.noFollow;
  const [before, after] = await Promise.all([look(origin, flags), look(box, flags)]);
  if ((before ?? after)?.type === "directory") return { before, after };
  throw new HoldfastError(
    "not_found",
    `The image has no folder ${quoted(folder)}. Name the one that the box works in.`,
  );
}

async function patchBetween(request: OriginRequest, origins: FileSession, boxes: FileSession, spool: Spool) {
  const { folder, execInOrigin, signal } = request;
  const [top, budget, pace] = [topOf(folder), new Budget(), paceFor(signal)];
  const means = { budget, spool, pace };
  const [origin, box] = [new Side(origins, top, means), new Side(boxes, top, means)];
  const { before, after } = await entriesAt(folder, origins, boxes);
  const tracked = (path: string, isTop: boolean) => trackedIn(execInOrigin, joined(top, path), isTop, budget);
  const edits = await differencesIn({ ...means, origin, box, trackedIn: tracked }, [before, after]);
  // Git checks the hashes in a binary patch.
  const config = await origin.settings(".git/config", MAX_CONFIG_BYTES);
  const objectFormat = /^[ \t]*objectformat *= *sha256/im.test(config) ? "sha256" : "sha1";
  return (await tell({ edits, objectFormat, pace, wayOut: WAY_OUT }, true)).patch;
}

export async function patchAgainst(request: OriginRequest): Promise<Buffer> {
  request.signal?.throwIfAborted();
  const [origin, spool] = [await request.leaseOrigin(), new Spool(tmpdir())];
  let box: SessionLease | undefined;
  try {
    box = await request.leaseBox();
    return await abortable(patchBetween(request, origin.session, box.session, spool), request.signal);
  } finally {
    spool.close();
    await Promise.all([origin.release(), box?.release()]);
  }
}
