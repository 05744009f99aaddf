// Opens a tree, as a keeper that has the box's ids and can reach nothing else.
import { HoldfastError } from "../../api/errors.ts";
import { ignore } from "../../support/async.ts";
import { invalid } from "../../support/failures.ts";
import { type IdMap, writeIdMap } from "../id-map.ts";
import { writePlace } from "../place.ts";
import { type StepFailed, startKeeper } from "../program.ts";
import { Writer } from "../wire.ts";
import { changeFailure, openingFailure } from "./failures.ts";
import { Link } from "./link.ts";
import type { ChangeOptions, Tree, TreeOptions, TreePath } from "./model.ts";
import { plainPath, shownPath } from "./paths.ts";
import { ChangeFlag, Request } from "./protocol.ts";
import { walkFrom } from "./walk.ts";
import { sendEntry } from "./write.ts";

/** The kernel's limit. */
const MAX_LOWERS = 500;
const UNLIMITED = { entries: Number.MAX_SAFE_INTEGER, bytes: Number.MAX_SAFE_INTEGER };

function opening({ ids, place, create = false, lowers = [], work = "", allowance = UNLIMITED }: TreeOptions): Buffer {
  if (!place && lowers.length === 0) throw invalid("A tree needs a place, or layers.");
  if (place && lowers.length > 0 && !work) throw invalid("A tree that is written over layers needs a work folder.");
  if (lowers.length > MAX_LOWERS) {
    const problem = `Cannot stack ${lowers.length} layers: an overlay takes ${MAX_LOWERS}.`;
    throw new HoldfastError("limit_exceeded", `${problem} Build the image with fewer.`);
  }
  const writer = writeIdMap(new Writer(), ids).u64(allowance.entries).u64(allowance.bytes);
  writePlace(writer, place ? { ...place, folder: place.folder || "." } : { folder: "" });
  writer
    .u8(create && !!place)
    .blob(work)
    .u32(lowers.length);
  for (const lower of lowers) writePlace(writer, typeof lower === "string" ? { folder: lower } : lower);
  return writer.frame(0, Request.open);
}

function flagsOf(options: ChangeOptions | undefined): number {
  return options?.unpacking ? ChangeFlag.unpacking : 0;
}

function treeOver(link: Link, ids: IdMap): Tree {
  // A file's contents must follow it, so each change waits for the one before.
  let lastChange: Promise<unknown> = Promise.resolve();
  const inTurn = (change: () => unknown) => {
    const turn = lastChange.then(change).then(() => link.backlog());
    lastChange = turn.catch(ignore);
    return turn;
  };
  const remove = (path: TreePath, flags: number) =>
    inTurn(() => link.send(new Writer().u8(flags).blob(plainPath(path)).frame(0, Request.remove)));

  return {
    walk: (options = {}) => walkFrom(link, options, true),
    async stat(path, { follow } = {}) {
      for await (const entry of walkFrom(link, { path, follow, depth: 0 }, false)) return entry;
      return null;
    },
    async *read(path, { follow } = {}) {
      for await (const { contents } of walkFrom(link, { path, follow, depth: 0, contents: true }, true)) {
        if (!contents) throw invalid(`Cannot read ${shownPath(plainPath(path))}: it is not a regular file.`);
        yield* contents;
      }
    },
    write: (entry, options) => inTurn(() => sendEntry(link, ids, entry, flagsOf(options))),
    remove: (path, options) => remove(path, flagsOf(options)),
    removeOlder: (path, options) =>
      remove(path, flagsOf(options) | ChangeFlag.older | (options?.within ? ChangeFlag.within : 0)),
    finish: ({ sync = false } = {}) => inTurn(() => link.ask(new Writer().u8(sync).frame(0, Request.finish))),
    close: () => link.close(),
    [Symbol.asyncDispose]: () => link.close(),
  };
}

/** Fails with `not_found` only if its `place` is not there. The caller closes it. */
export async function openTree(options: TreeOptions): Promise<Tree> {
  const request = opening(options);
  let isOpen = false;
  const explain = (failure: StepFailed) => (isOpen ? changeFailure(failure) : openingFailure(failure, options));
  const child = await startKeeper(options.keeper, ["tree"], "pipe").catch((failure) =>
    Promise.reject(explain(failure)),
  );
  const link = new Link(child, explain, options.signal);
  try {
    await link.ask(request);
  } catch (error) {
    await link.close();
    throw error;
  }
  isOpen = true;
  return treeOver(link, options.ids);
}

/** Opens a tree for as long as `use` takes. */
export async function withTree<T>(options: TreeOptions, use: (tree: Tree) => Promise<T>): Promise<T> {
  const tree = await openTree(options);
  try {
    return await use(tree);
  } finally {
    await tree.close();
  }
}
