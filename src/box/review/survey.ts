// Finds the paths at which the box's view may differ from the real folder. It goes only where the box has written, and
// never into what is skipped.
import { HoldfastError } from "../../api/errors.ts";
import type { SkippedPath } from "../../api/review.ts";
import { MAX_PATH_BYTES } from "../../keeper/trees/model.ts";
import { innerScope, isIgnored, MAX_RULES_BYTES, RULES_FILE, type Scope, scopeIn, trackedAmong } from "./git/scope.ts";
import { byWalk, foldersOver, isDotGit, isDraft, joined, nameOf, parentOf, shown } from "./names.ts";
import type { Pace } from "./pace.ts";
import type { RealItem } from "./real-folder.ts";
import type { Review } from "./reviews.ts";
import type { Selection } from "./selection.ts";
import type { Allowance, Upper, Written } from "./upper.ts";

// The longest templates in use have a third of this. A longer file of the box's ignores nothing.
const MAX_BOX_RULES_BYTES = 32 * 1024;
const LONGEST_MATCHING_MS = 20_000;

export interface Suspect {
  path: string;
  real: RealItem | null;
  /** Null if the box has nothing there. */
  written: Written | null;
  /** For a folder of the box's: whether nothing at all is in it. */
  empty: boolean;
}

export interface Findings {
  /** In the order of a walk. */
  suspects: Suspect[];
  skipped: SkippedPath[];
  /** Chosen folders in which the box sees none of the real files. */
  emptied: string[];
}

export interface Surveying {
  review: Review;
  upper: Upper;
  selection: Selection;
  allowance: Allowance;
  pace: Pace;
  warn(message: string): void;
}

/** What holds for all that is in a folder. */
interface Setting {
  scope: Scope | null;
  /** The box has deleted the real folder, and perhaps made another. */
  emptied: boolean;
  /** In an ignored folder: the only paths that count, from the work tree's top. */
  tracked?: Set<string> | undefined;
}

class Survey {
  readonly findings: Findings = { suspects: [], skipped: [], emptied: [] };
  readonly #job: Surveying;
  /** By folder. The overlay keeps no mark when the box deletes a file that it made itself, though that was applied. */
  readonly #applied = new Map<string, string[]>();
  /** They wait until git can be asked about all at once. */
  #ignored: { suspect: Suspect; setting: Setting & { scope: Scope } }[] = [];
  #matchingMs = 0;

  constructor(job: Surveying) {
    this.#job = job;
    const { agreed, begun } = job.review.ledger;
    for (const path of [...agreed.keys(), ...begun.keys()].filter(
      (each) => agreed.get(each) !== "" || begun.has(each),
    )) {
      const siblings = this.#applied.get(parentOf(path)) ?? [];
      this.#applied.set(parentOf(path), siblings);
      siblings.push(path);
    }
  }

  async run(scope: Scope | null): Promise<void> {
    await this.#enter("", true, true, { scope, emptied: false });
    while (this.#ignored.length > 0) await this.#rescueTracked();
    this.findings.suspects.sort((a, b) => byWalk(a.path, b.path));
  }

  async #rescueTracked(): Promise<void> {
    const tree = this.#ignored[0]?.setting.scope.tree;
    if (!tree) return;
    const due = this.#ignored.filter(({ setting }) => setting.scope.tree === tree);
    this.#ignored = this.#ignored.filter(({ setting }) => setting.scope.tree !== tree);
    const files = await trackedAmong(
      tree,
      due.map(({ suspect }) => suspect.path),
    );
    const tracked = new Set([...files, ...foldersOver(files)]);
    for (const { suspect, setting } of due) await this.#visit(suspect, { ...setting, tracked });
  }

  async #scopeIn(folder: string, isReal: boolean, written: Map<string, Written>, setting: Setting): Promise<Setting> {
    const { review, upper, allowance, warn } = this.#job;
    const isTop = isReal && folder !== "" && review.folder.stat(`${folder}/.git`) !== null;
    const scope = isTop ? await innerScope(review, folder, warn) : setting.scope;
    if (!scope) return setting;
    const path = joined(folder, RULES_FILE);
    const users = review.ledger.rules.get(path) ?? (isReal ? review.folder.text(path, MAX_RULES_BYTES) : null) ?? "";
    const file = written.get(path);
    const boxes = (file && (await upper.text(path, file, MAX_BOX_RULES_BYTES))) ?? users;
    if (boxes !== users) allowance.addRules(path, boxes.length);
    return { ...setting, scope: scopeIn(scope, folder, users, boxes), tracked: isTop ? undefined : setting.tracked };
  }

  /** Resolves to whether the box has written anything in the folder. */
  async #enter(folder: string, isReal: boolean, isWritten: boolean, outer: Setting): Promise<boolean> {
    const { review, upper, selection, allowance, pace } = this.#job;
    const [written, paths] = [new Map<string, Written>(), new Set<string>()];
    const note = (path: string, target?: string) => {
      if (paths.has(path) || !selection.touches(path) || review.covered.has(path) || isDraft(nameOf(path))) return;
      allowance.addPath(path, target);
      paths.add(path);
    };
    let holdsAny = false;
    for await (const [path, entry] of isWritten ? upper.under(folder, 1) : []) {
      note(path, entry.target);
      if (paths.has(path) || nameOf(path) === RULES_FILE) written.set(path, entry);
      holdsAny ||= entry.type !== "whiteout";
    }
    const hidden = outer.emptied && isReal ? review.folder.names(folder, allowance.room + paths.size) : [];
    for (const name of hidden) note(joined(folder, name));
    for (const path of this.#applied.get(folder) ?? []) note(path);

    const setting = paths.size > 0 ? await this.#scopeIn(folder, isReal, written, outer) : outer;
    for (const path of paths) {
      await pace();
      const real = isReal ? review.folder.stat(path) : null;
      await this.#visit({ path, real, written: written.get(path) ?? null, empty: false }, setting);
    }
    return holdsAny;
  }

  #isIgnored(scope: Scope, { path, real, written }: Suspect): boolean {
    const start = performance.now();
    const kinds = [real?.type, written?.type].filter((type) => type && type !== "whiteout");
    const ignored = [...new Set(kinds.map((type) => type === "directory" || type === "folder"))].some((isFolder) =>
      isIgnored(scope, path, isFolder),
    );
    this.#matchingMs += performance.now() - start;
    if (this.#matchingMs < LONGEST_MATCHING_MS) return ignored;
    throw new HoldfastError(
      "limit_exceeded",
      `The .gitignore files over ${shown(path)} take too long to match. Simplify them, or name fewer paths.`,
    );
  }

  async #visit(suspect: Suspect, setting: Setting): Promise<void> {
    const { path, real, written } = suspect;
    const { scope, tracked } = setting;
    const { review, selection } = this.#job;
    const skip = (reason: SkippedPath["reason"]) => void this.findings.skipped.push({ path, reason });
    if (isDotGit(nameOf(path)) || scope?.tree.gitFolders.includes(path)) return skip("git");
    if (scope && tracked && !tracked.has(scope.tree.pathOf(path))) return skip("ignored");
    if (scope && !tracked && this.#isIgnored(scope, suspect)) {
      return void this.#ignored.push({ suspect, setting: { ...setting, scope } });
    }
    if (real?.type === "special" || written?.type === "fifo" || written?.type === "other") return skip("special");
    if (path.length > MAX_PATH_BYTES) {
      throw new HoldfastError("limit_exceeded", `The path ${shown(path)} is too long. Name the other paths.`);
    }

    const [isReal, isWritten] = [real?.type === "directory", written?.type === "folder"];
    const hides = written !== null && (written.opaque || !isWritten);
    if (hides && isReal && selection.covers(path)) this.findings.emptied.push(path);
    // A file can take a folder's place only if all that is in the folder goes, whenever that was put there.
    const spent = review.ledger.emptied.has(path) && (isWritten || written?.type === "whiteout");
    const emptied = setting.emptied || (hides && !spent);
    const holdsAny = (isReal || isWritten) && (await this.#enter(path, isReal, isWritten, { ...setting, emptied }));
    this.findings.suspects.push({
      path,
      real,
      written: written?.type === "whiteout" ? null : written,
      empty: !holdsAny,
    });
  }
}

export async function survey(job: Surveying, scope: Scope | null): Promise<Findings> {
  const running = new Survey(job);
  await running.run(scope);
  return running.findings;
}
