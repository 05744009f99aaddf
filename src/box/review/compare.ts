// Decides, for each path, between three states: the real one, the box's, and the last that the two had in common.
import type { FileVersion } from "../../api/review.ts";
import { mapLimited } from "../../support/async.ts";
import type { Before } from "./baseline/baseline.ts";
import type { Ledger } from "./baseline/ledger.ts";
import { bytesOf, isDraft, parentOf } from "./names.ts";
import type { RealItem } from "./real-folder.ts";
import type { Review } from "./reviews.ts";
import type { Surveying, Suspect } from "./survey.ts";
import {
  type RealVersion,
  realVersion,
  type Spool,
  sameContents,
  signatureOf,
  type Version,
  versionOf,
} from "./versions.ts";

const READS_AT_ONCE = 16;
// More drafts than this are not looked for, and the folder then stays.
const MAX_DRAFTS = 250_000;

export interface Pair {
  path: string;
  real: RealVersion | null;
  box: Version | null;
  empty: boolean;
}

export interface Edit extends Pair {
  review: Review;
  /** What stands in the way of applying it. It completes "PATH …". */
  conflict: string | null;
}

/** Takes the box's side of each path. The box must be still. */
export function capture(suspects: Suspect[], job: Surveying, spool: Spool): Promise<Pair[]> {
  const { review, upper, allowance, pace } = job;
  for (const { path, written } of suspects) allowance.addBytes(path, written?.size ?? 0);
  // A patch cannot show a folder's mode, so none lets anyone write who cannot write to the top.
  const folderBits = 0o755 | (review.folder.stat("")?.mode ?? 0);
  const boxVersion = async ({ path, real, written }: Suspect): Promise<Version | null> => {
    if (!written) return null;
    const { size, target, mtimeNs: mtime } = written;
    // No set-id bit is ever applied. And the owner has to be able to read what is, for the next comparison.
    const mode = written.mode & 0o777;
    if (written.type === "folder")
      return versionOf({ type: "directory", mode: (mode & folderBits) | 0o700, size, mtime }, () => [], pace);
    if (written.type === "symlink") {
      return versionOf({ type: "symlink", mode, size: target.length, mtime }, () => [bytesOf(target)], pace);
    }
    const read = size > 0 ? await spool.add(size, upper.read(path)) : () => [];
    return versionOf({ type: "file", mode: mode === real?.mode ? mode : mode | 0o400, size, mtime }, read, pace);
  };
  return mapLimited(suspects, READS_AT_ONCE, async (suspect) => {
    const { path, real, empty } = suspect;
    // A survey skips what is special.
    const version = real && realVersion(review.folder, path, real as RealItem & FileVersion, pace);
    return { path, real: version, box: await boxVersion(suspect), empty };
  });
}

/** Whether nothing has been done to a real path since it was `then`. What is in a folder is judged by itself. */
export function isUntouched(now: RealItem | null, then: Omit<RealItem, "links"> | null, ledger: Ledger): boolean {
  if (!now || !then) return now === then;
  if (now.type === "directory") return then.type === "directory";
  if (now.inode !== then.inode || now.mtime !== then.mtime || now.size !== then.size) return false;
  return now.ctime === then.ctime || ledger.unlinked.get(`${now.inode}`) === `${now.ctime}`;
}

async function areAlike(a: Version | null, b: Version | null): Promise<boolean> {
  if (!a || !b) return a === b;
  return a.type === "directory" ? b.type === a.type : a.mode === b.mode && sameContents(a, b);
}

/** The old contents are gone, so this goes by what an overlay keeps when it copies a file up. */
function looksCopiedUp(box: Version | null, before: Before): boolean {
  if (!box || typeof before === "string" || box.type !== before.type) return false;
  return (
    box.type === "directory" || (box.size === before.size && box.mode === before.mode && box.mtime === before.mtime)
  );
}

function whatHappened(wasThere: boolean, real: Version | null): string {
  return wasThere ? (real ? "was edited" : "was deleted") : "was added";
}

/** Null if the two sides are alike, which the ledger then learns. */
async function judge({ path, real, box }: Pair, { ledger, baseline }: Review) {
  if (ledger.begun.get(path)?.includes(await signatureOf(real))) ledger.agree(path, await signatureOf(real));
  if (await areAlike(real, box)) return ledger.agree(path, await signatureOf(box)) ?? null;

  const agreed = ledger.agreed.get(path);
  if (agreed !== undefined) {
    const conflict = agreed === (await signatureOf(real)) ? null : whatHappened(agreed !== "", real);
    return { byBox: agreed !== (await signatureOf(box)), conflict };
  }
  const before = baseline.at(path);
  if (before === "unknown")
    return { byBox: true, conflict: "may have changed, as its folder did before it was listed" };
  if (isUntouched(real, before === "absent" ? null : before, ledger)) return { byBox: true, conflict: null };
  return { byBox: !looksCopiedUp(box, before), conflict: whatHappened(before !== "absent", real) };
}

/** What would make the real folder like the box's, in the order of a walk. */
export async function compare(pairs: Pair[], { review, selection, pace }: Surveying): Promise<Edit[]> {
  const edits: Edit[] = [];
  /** Folders that something is to be put in, and how many names are to leave each. */
  const [needed, leaving] = [new Set<string>(), new Map<string, number>()];
  const isLeftEmpty = (path: string) =>
    review.folder.names(path, MAX_DRAFTS).filter((name) => !isDraft(name)).length === (leaving.get(path) ?? 0);

  // Backwards, what is in a folder comes before the folder.
  for (const pair of pairs.toReversed()) {
    await pace();
    const { path, real, box, empty } = pair;
    const verdict = await judge(pair, review);
    if (!verdict) continue;
    const holdsOnlySkipped = box?.type === "directory" && !real && !empty;
    if (!needed.has(path) && (!verdict.byBox || !selection.covers(path) || holdsOnlySkipped)) continue;
    let { conflict } = verdict;
    if (real?.type === "directory" && !isLeftEmpty(path)) {
      if (!box) continue;
      conflict ??= "is a folder that holds files which are skipped, so no file can take its place";
    }
    edits.push({ ...pair, review, conflict });
    if (box) needed.add(parentOf(path));
    else leaving.set(parentOf(path), (leaving.get(parentOf(path)) ?? 0) + 1);
  }
  return edits.reverse();
}
