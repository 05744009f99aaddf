// The moment of a box's creation, by the clock that dates the folder's own files. That may be a file server's.
import { closeSync, fchmodSync, fstatSync, openSync, rmSync, statSync } from "node:fs";
import { sleep } from "../../../support/async.ts";
import { unless } from "../../../support/failures.ts";
import { openNameless } from "../../../support/nameless.ts";
import { randomId } from "../../../support/text.ts";
import { draftName } from "../names.ts";
import { anchorOf, type RealFolder } from "../real-folder.ts";

const CANNOT_WRITE = ["EACCES", "EPERM", "EROFS", "ENOSPC", "EDQUOT"];
// The coarsest clock is FAT's, which ticks every two seconds.
const LONGEST_TICK_MS = 2100;

/** Changes the file until its clock has moved on. All that was done before is then dated earlier, and nothing after. */
async function nextTick(fd: number): Promise<bigint> {
  const now = () => {
    fchmodSync(fd, 0o600);
    return fstatSync(fd, { bigint: true }).ctimeNs;
  };
  const [start, deadline] = [now(), performance.now() + LONGEST_TICK_MS];
  for (;;) {
    const time = now();
    if (time > start || performance.now() > deadline) return time;
    await sleep(1);
  }
}

/** With a file that has no name, where the filesystem has those. Undefined if the folder cannot be written to. */
async function stampIn(folder: string): Promise<bigint | undefined> {
  const named = `${folder}/${draftName(randomId(), 0)}`;
  const fd = unless(CANNOT_WRITE, () => openNameless(folder) ?? openSync(named, "wx", 0o600));
  if (fd === undefined) return undefined;
  try {
    return await nextTick(fd).catch(() => fstatSync(fd, { bigint: true }).ctimeNs);
  } finally {
    closeSync(fd);
    rmSync(named, { force: true });
  }
}

/** In ns. `own` is a folder of Holdfast's, which serves if it is on the same filesystem. */
export async function takeStamp(folder: RealFolder, own: string): Promise<bigint> {
  const apart = statSync(own).dev !== fstatSync(folder.fd).dev;
  // With no stamp at all, every path that was not listed at once counts as changed.
  return (apart ? await stampIn(anchorOf(folder.fd)) : undefined) ?? (await stampIn(own)) ?? 0n;
}
