// What a diff and an apply have in common: one look at the frozen box, and the comparison after it.
import { createHash } from "node:crypto";
import { HoldfastError } from "../../api/errors.ts";
import type { SkippedPath } from "../../api/review.ts";
import type { BoxRef } from "../backend.ts";
import type { HomeAccess } from "../home-access.ts";
import type { Stillness } from "../stillness.ts";
import { capture, compare, type Edit, type Pair } from "./compare.ts";
import { outerScope, type WorkTree } from "./git/scope.ts";
import { byWalk, foldersOver, joined, parentOf, shown, textOf } from "./names.ts";
import { type Pace, paceFor } from "./pace.ts";
import type { Review } from "./reviews.ts";
import { selectionOf } from "./selection.ts";
import { type Findings, type Surveying, survey } from "./survey.ts";
import { Allowance, Upper } from "./upper.ts";
import { type Difference, Spool, signatureOf } from "./versions.ts";

const ID_DIGITS = 32;

export interface Examining {
  access: HomeAccess;
  box: BoxRef;
  reviews: Review[];
  paths: string[] | undefined;
  signal: AbortSignal | undefined;
  still: Stillness;
  /** For whatever else has to be read while the box is frozen. */
  whileStill?: ((review: Review, upper: Upper, tree: WorkTree) => Promise<void>) | undefined;
}

export interface Examination {
  /** In the order of a walk. */
  edits: Edit[];
  skipped: SkippedPath[];
  emptied: Map<Review, string[]>;
  /** The hash that the repository names its files by. */
  objectFormat: string;
  pace: Pace;
}

export function fullPath({ review, path }: Pick<Difference, "review" | "path">): string {
  return joined(review.prefix, path);
}

/** A slip of the finger must not pass for a path with no changes. */
function checkChosen(
  { folder, ledger, prefix }: Review,
  chosen: Iterable<string>,
  findings: Findings | undefined,
): void {
  const known = new Set(findings?.suspects.map(({ path }) => path));
  const skipped = new Set(findings?.skipped.map(({ path }) => path));
  for (const path of chosen) {
    if (known.has(path) || ledger.agreed.has(path) || folder.stat(path)) continue;
    if ([path, ...foldersOver([path])].some((each) => skipped.has(each))) continue;
    throw new HoldfastError(
      "not_found",
      `Neither the box nor the real folder has ${shown(joined(prefix, path))}. Give paths as the diff shows them.`,
    );
  }
}

/** The box's side of the edits can be read until `work` ends. */
export async function examine<T>(examining: Examining, work: (examination: Examination) => Promise<T>): Promise<T> {
  const { access, box, reviews, paths, signal, still, whileStill } = examining;
  const pace = paceFor(signal);
  const allowance = new Allowance("Name fewer paths at a time, or add what you do not want to .gitignore.");
  const spool = new Spool(access.driver.storageOf(box.id, box.spec).folder);
  const parts = await Promise.all(
    reviews.map(async (review) => ({
      review,
      selection: selectionOf(review, reviews, paths),
      scope: await outerScope(review, access.warn),
    })),
  );
  try {
    const taken: { job: Surveying; findings: Findings; pairs: Pair[] }[] = [];
    await still(async () => {
      for (const { review, selection, scope } of parts) {
        const upper = await Upper.open(access, box, review, signal);
        if (!upper) continue;
        try {
          const job = { review, upper, selection, allowance, pace, warn: access.warn };
          const findings = await survey(job, scope);
          taken.push({ job, findings, pairs: await capture(findings.suspects, job, spool) });
          if (scope) await whileStill?.(review, upper, scope.tree);
        } finally {
          await upper.close();
        }
      }
    });
    for (const { review, selection } of parts) {
      checkChosen(review, selection.paths, taken.find(({ job }) => job.review === review)?.findings);
    }

    const edits: Edit[][] = [];
    for (const { job, pairs } of taken) edits.push(await compare(pairs, job));
    const skipped = taken.flatMap(({ job: { review }, findings }) =>
      findings.skipped
        .sort((a, b) => byWalk(a.path, b.path))
        .map(({ path, reason }) => ({ path: textOf(fullPath({ review, path })), reason })),
    );
    const emptied = new Map(taken.map(({ job, findings }) => [job.review, findings.emptied]));
    const objectFormat = parts[0]?.scope?.tree.objectFormat ?? "sha1";
    return await work({ edits: edits.flat(), skipped, emptied, objectFormat, pace });
  } finally {
    spool.close();
  }
}

export async function idOf(edits: Edit[]): Promise<string> {
  const hash = createHash("sha256");
  for (const edit of edits) hash.update(`${fullPath(edit)}\0${edit.box?.mode} ${await signatureOf(edit.box)}\0`);
  return hash.digest("hex").slice(0, ID_DIGITS);
}

/** All but the folders that go without saying, as something in them is added or deleted. */
export function worthTelling<T extends Difference>(edits: T[]): T[] {
  const parents = new Set(edits.map((edit) => parentOf(fullPath(edit))));
  const isFolderAlone = ({ real, box }: T) => (real && box ? false : (real ?? box)?.type === "directory");
  return edits.filter((edit) => edit.conflict || !isFolderAlone(edit) || !parents.has(fullPath(edit)));
}
