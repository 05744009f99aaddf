// What a backup holds, in this order: its manifest, the tables, the home's own files, and volumes and folders as tar.
import { isAbsolute, normalize } from "node:path";
import { z } from "zod";
import { isBoxName } from "../../box/spec.ts";
import { parseJson } from "../../support/json.ts";
import { damaged, type Frame, Kind, MAX_FRAME_BYTES, readFrames } from "./frames.ts";
import { isKeptFile } from "./home-files.ts";
import { isTableName, type TableName } from "./tables.ts";

const NOTHING = Buffer.alloc(0);

// All of these become parts of paths.
export const storedId = z.string().regex(/^[0-9a-f]{12}$/);
const poolName = z.string().regex(/^[a-z][a-z0-9-]{0,29}$/);
const folder = z.string().refine((path) => isAbsolute(path) && normalize(path) === path);
const user = z.object({ uid: z.int().min(0), gid: z.int().min(0) });

const ENTRY = z.discriminatedUnion("type", [
  z.object({ type: z.literal("manifest"), createdAt: z.iso.datetime(), schema: z.int().min(1) }),
  z.object({ type: z.literal("table"), name: z.custom<TableName>(isTableName) }),
  z.object({ type: z.literal("file"), path: z.string().refine(isKeptFile) }),
  z.object({
    type: z.literal("volume"),
    orgId: storedId,
    pool: poolName,
    name: z.string().refine(isBoxName),
    createdAt: z.iso.datetime(),
    size: z.int().positive().nullable(),
    user,
    claimed: z.boolean(),
  }),
  /** A workspace's home on the host. Its owners are the machine's own, or else a box's. */
  z.object({
    type: z.literal("folder"),
    orgId: storedId,
    workspaceId: storedId,
    folder,
    user,
    hasHostIds: z.boolean(),
  }),
]);

export type Entry = z.infer<typeof ENTRY>;
export type EntryOf<Type extends Entry["type"]> = Extract<Entry, { type: Type }>;
export type Body = AsyncIterable<Buffer>;

/** If `body` fails and `onFailure` does not throw, the entry is marked as abandoned, and the backup can go on. */
export async function* framesOf(
  entry: Entry,
  body: Body | Buffer[] = [],
  onFailure?: (error: unknown) => void,
): AsyncGenerator<Frame, boolean> {
  yield { kind: Kind.entry, bytes: Buffer.from(JSON.stringify(entry)) };
  try {
    for await (const chunk of body) {
      for (let at = 0; at < chunk.length; at += MAX_FRAME_BYTES)
        yield { kind: Kind.data, bytes: chunk.subarray(at, at + MAX_FRAME_BYTES) };
    }
  } catch (error) {
    if (!onFailure) throw error;
    onFailure(error);
    yield { kind: Kind.abandoned, bytes: NOTHING };
    return false;
  }
  yield { kind: Kind.whole, bytes: NOTHING };
  return true;
}

export interface Found {
  /** Its place in the backup, from 0. */
  index: number;
  entry: Entry;
  /** Good until the next entry is asked for. */
  body: Body;
  /** Passes over the rest of the body. False if the entry was abandoned. */
  isWhole(): Promise<boolean>;
}

/** The manifest is given even if it is a newer release's, so that its reader can say so. */
export async function* readEntries(source: Body): AsyncGenerator<Found, void> {
  const frames = readFrames(source);
  try {
    for (let index = 0, next = await frames.next(); !next.done; next = await frames.next(), index++) {
      const entry = next.value.kind === Kind.entry && ENTRY.safeParse(parseJson(next.value.bytes.toString())).data;
      if (!entry || (entry.type === "manifest") !== (index === 0)) throw damaged("has an entry that cannot be one");
      let ending: number | undefined;
      const more = async (): Promise<IteratorResult<Buffer>> => {
        const frame = ending === undefined ? (await frames.next()).value : undefined;
        if (frame?.kind === Kind.data) return { done: false, value: frame.bytes };
        ending ??= frame?.kind;
        if (ending !== Kind.whole && ending !== Kind.abandoned) throw damaged("has an entry with no end");
        return { done: true, value: undefined };
      };
      const isWhole = async () => {
        while (!(await more()).done);
        return ending === Kind.whole;
      };
      yield { index, entry, body: { [Symbol.asyncIterator]: () => ({ next: more }) }, isWhole };
      await isWhole();
    }
  } finally {
    await frames.return();
  }
}
