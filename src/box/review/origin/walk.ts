// Walks a folder in a box and in its origin together, and reads only the files that may differ.
import type { Entry } from "../../../keeper/files/session.ts";
import { errorCode } from "../../../support/failures.ts";
import { ignores, type Rules, withRules } from "../git/ignore-rules.ts";
import { MAX_RULES_BYTES, RULES_FILE } from "../git/scope.ts";
import { isDotGit, joined } from "../names.ts";
import { type Difference, sameContents, type Version } from "../versions.ts";
import type { Listing, Means, Side } from "./side.ts";

export interface Walking extends Means {
  origin: Side;
  box: Side;
  /** What the origin's git tracks in a folder, from there. `isTop` says whether that has a .git. */
  trackedIn(folder: string, isTop: boolean): Promise<Set<string>>;
}

/** What decides, in one folder, which paths are left out. */
interface Scope {
  /** The nearest repository of the origin's, or else the compared folder. */
  top: string;
  tracked: Set<string>;
  origins: Rules | undefined;
  boxes: Rules | undefined;
  /** In an ignored folder, only what is tracked counts. In one that a file has replaced, all has to go. */
  keeps: "unignored" | "tracked" | "all";
}

/** What the origin and the box have at one path. */
type Entries = [before: Entry | undefined, after: Entry | undefined];

/** Boxes of one image see the very same inode until one of them writes to it, which moves the ctime. */
function isUntouched([before, after]: Entries): boolean {
  const fields = ["type", "mode", "size", "mtimeMs", "changedMs"] as const;
  return before?.changedMs !== undefined && fields.every((field) => before[field] === after?.[field]);
}

function isFolder(entry: Entry | undefined): boolean {
  return entry?.type === "directory";
}

function fromTop({ top }: Scope, path: string): string {
  return top ? path.slice(top.length + 1) : path;
}

async function areAlike(a: Version | null, b: Version | null): Promise<boolean> {
  return a && b ? a.mode === b.mode && sameContents(a, b) : a === b;
}

class Walk {
  readonly edits: Difference[] = [];
  readonly #job: Walking;

  constructor(job: Walking) {
    this.#job = job;
  }

  /** Null for a folder that the user can list on neither side, and that shows no sign of a change. */
  async #list(folder: string, entries: Entries): Promise<[Listing, Listing] | null> {
    const list = (side: Side, entry: Entry | undefined) => (isFolder(entry) ? side.list(folder) : new Map());
    const both = [list(this.#job.origin, entries[0]), list(this.#job.box, entries[1])] as const;
    const isClosed = (await Promise.allSettled(both)).every(
      (result) => result.status === "rejected" && errorCode(result.reason) === "permission_denied",
    );
    return isClosed && isUntouched(entries) ? null : Promise.all(both);
  }

  #withRules(outer: Rules | undefined, text: string, path: string, depth: number): Rules | undefined {
    this.#job.budget.spend("rulesBytes", text.length, path);
    return withRules(outer, text, depth, false);
  }

  /** No rule from outside reaches into a repository. */
  async #topScope(top: string, isRepository: boolean): Promise<Scope> {
    const path = joined(top, ".git/info/exclude");
    const rules = this.#withRules(undefined, await this.#job.origin.settings(path, MAX_RULES_BYTES), path, 0);
    const tracked = await this.#job.trackedIn(top, isRepository);
    return { top, tracked, origins: rules, boxes: rules, keeps: "unignored" };
  }

  async #withOwnRules(scope: Scope, folder: string, entries: Entries): Promise<Scope> {
    if (scope.keeps !== "unignored" || !(entries[0] || entries[1])) return scope;
    const path = joined(folder, RULES_FILE);
    const read = (side: Side, entry: Entry | undefined) =>
      entry?.type === "file" ? side.settings(path, MAX_RULES_BYTES) : "";
    const before = await read(this.#job.origin, entries[0]);
    const after = isUntouched(entries) ? before : await read(this.#job.box, entries[1]);
    const depth = fromTop(scope, path).split("/").length - 1;
    const origins = this.#withRules(scope.origins, before, path, depth);
    const alike = scope.origins === scope.boxes && before === after;
    return { ...scope, origins, boxes: alike ? origins : this.#withRules(scope.boxes, after, path, depth) };
  }

  /** What the origin does not have goes by the box's rules alone, as it would for `git add`. */
  #isIgnored(scope: Scope, path: string, asFolder: boolean, isNew: boolean): boolean {
    const { keeps, boxes } = scope;
    const origins = isNew ? boxes : scope.origins;
    if (keeps !== "unignored") return keeps === "tracked";
    const [start, inTree] = [performance.now(), fromTop(scope, path)];
    const ignored = ignores(origins, inTree, asFolder) || (boxes !== origins && ignores(boxes, inTree, asFolder));
    this.#job.budget.spend("matchingMs", performance.now() - start, path);
    return ignored;
  }

  async enter(folder: string, entries: Entries, outer?: Scope): Promise<void> {
    const listings = await this.#list(folder, entries);
    if (!listings) return;
    const [before, after] = listings;
    const at = (name: string): Entries => [before.get(name), after.get(name)];
    const isRepository = before.has(".git") && outer?.keeps !== "all";
    const base = outer && !isRepository ? outer : await this.#topScope(folder, isRepository);
    const scope = await this.#withOwnRules(base, folder, at(RULES_FILE));
    for (const name of [...new Set([...before.keys(), ...after.keys()])].sort()) {
      const pair = at(name);
      // A folder's own times say nothing of what is done deeper in it.
      if ((!isFolder(pair[0]) && isUntouched(pair)) || isDotGit(name)) continue;
      await this.#job.pace();
      await this.#visit(joined(folder, name), pair, scope);
    }
  }

  async #visit(path: string, [before, found]: Entries, scope: Scope): Promise<void> {
    const isTracked = scope.tracked.has(fromTop(scope, path));
    const isSkipped = (entry: Entry) =>
      entry.type === "other" || (!isTracked && this.#isIgnored(scope, path, isFolder(entry), !before));
    // It stays where the patch is applied, so nothing can take its place.
    if (before && isSkipped(before)) return;
    const after = found && (found.type === before?.type || !isSkipped(found)) ? found : undefined;

    if ([before, after].some((entry) => entry && !isFolder(entry))) await this.#compare(path, [before, after]);
    if (!isFolder(before) && !isFolder(after)) return;
    const isReplaced = after && !isFolder(after);
    const keeps = isReplaced
      ? "all"
      : isTracked && this.#isIgnored(scope, path, true, !before)
        ? "tracked"
        : scope.keeps;
    await this.enter(path, [before, after], { ...scope, keeps });
  }

  async #compare(path: string, [before, after]: Entries): Promise<void> {
    const job = this.#job;
    const [real = null, box = null] = await Promise.all([
      before && job.origin.take(path, before),
      after && job.box.take(path, after),
    ]);
    if (await areAlike(real, box)) return;
    job.budget.spend("changes", 1, path);
    job.budget.spend("nameBytes", path.length, path);
    this.edits.push({ review: { prefix: "" }, path, real, box, conflict: null });
  }
}

/** In the order of a walk. `tops` is what each side has at the compared folder itself. */
export async function differencesIn(job: Walking, tops: Entries): Promise<Difference[]> {
  const walk = new Walk(job);
  await walk.enter("", tops);
  return walk.edits;
}
