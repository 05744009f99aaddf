// The boxes for review in the gateway's own home. They belong to its machine's user, and to no org.
import { HoldfastError } from "../../api/errors.ts";
import type { Change, Diff, FileVersion } from "../../api/review.ts";
import type { BoxInfo } from "../../api/types.ts";
import type { Box } from "../../box/box.ts";
import { isGitFolder } from "../../box/git/checkout.ts";
import { Runtime } from "../../box/runtime.ts";
import { type ChangedFile, MAX_PATCH_BYTES, withHunks } from "../../hosts/git/patch.ts";
import { chosenFiles, namesOf, requireReviewed } from "../../hosts/git/selection.ts";
import { ignore } from "../../support/async.ts";
import { errorCode } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import type { Call, Handlers, Under } from "../call.ts";
import { auditDiff } from "../workbench/repositories.ts";

const TYPE_BITS = { file: 0o100000, symlink: 0o120000, directory: 0o040000 };

async function withRuntime<T>({ gateway }: Call, work: (runtime: Runtime) => Promise<T>): Promise<T> {
  const runtime = await Runtime.open({ home: gateway.config.home, onWarning: ignore });
  return work(runtime).finally(() => runtime.close());
}

function withBox<T>(call: Call, name: string, work: (box: Box) => Promise<T>): Promise<T> {
  return withRuntime(call, async (runtime) => {
    const box = await runtime.get(name);
    if (!box) {
      const wayOut = "Make one on the gateway's machine, with `HOLDFAST_URL=local holdfast run --review`.";
      throw new HoldfastError("not_found", `There is no box ${quoted(name)} for review. ${wayOut}`);
    }
    call.target = box.name;
    return work(box);
  });
}

function foldersOf({ mounts }: BoxInfo): string[] {
  const sources = mounts.flatMap((mount) => (mount.mode === "review" && "source" in mount ? mount.source : []));
  return sources.filter((source) => !isGitFolder(source));
}

function modeOf(version: FileVersion | null): string | null {
  if (!version) return null;
  return (TYPE_BITS[version.type] | (version.type === "symlink" ? 0 : version.mode)).toString(8).padStart(6, "0");
}

function changedFile({ before, after, ...change }: Change): ChangedFile {
  return { ...change, old_mode: modeOf(before), new_mode: modeOf(after) };
}

/** Changes that are too large for a patch can still be listed, and applied. */
function diffOf(box: Box, signal: AbortSignal): Promise<Diff> {
  return box.diff({ signal }).catch((error) => {
    if (errorCode(error) !== "limit_exceeded") throw error;
    return box.diff({ signal, patch: false });
  });
}

/** A box's `reviewed` is the id of a diff of the chosen paths alone, and the caller has that of the whole. */
async function narrowed(box: Box, given: string[], reviewed: string | undefined) {
  const look = (paths?: string[]) => box.diff({ patch: false, paths });
  const paths = chosenFiles((await look()).changes, given).flatMap(namesOf);
  if (reviewed === undefined) return { paths };
  // In this order, a change at any moment fails one of the two checks.
  const { id } = await look(paths);
  requireReviewed((await look()).id, reviewed, "Nothing was applied");
  return { paths, reviewed: id };
}

export const REVIEWS: Handlers<Under<"reviews">> = {
  async "reviews.list"(call) {
    const boxes = await withRuntime(call, (runtime) => runtime.list());
    const items = boxes.map((box) => ({ id: box.id, name: box.name, status: box.status, folders: foldersOf(box) }));
    return { items: items.filter(({ folders }) => folders.length > 0) };
  },

  "reviews.diff": (call, { box: name }) =>
    withBox(call, name, async (box) => {
      await auditDiff(call);
      const { id, folder, changes, patch } = await diffOf(box, call.signal);
      const text = patch.toString("utf8", 0, MAX_PATCH_BYTES);
      return { id, folder, ...withHunks(changes.map(changedFile), text, patch.length <= MAX_PATCH_BYTES) };
    }),

  "reviews.apply": (call, { box: name, paths, reviewed }) =>
    withBox(call, name, async (box) => {
      await call.auditAhead();
      const { changes, branches } = await box.apply(paths ? await narrowed(box, paths, reviewed) : { reviewed });
      return { applied: changes.length, branches: branches.map((branch) => branch.name) };
    }),
};
