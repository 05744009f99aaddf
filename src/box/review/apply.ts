// Applies a box's changes, in an order that leaves all that can be refused before the first real path changes.
import { HoldfastError } from "../../api/errors.ts";
import type { ApplyResult, Branch } from "../../api/review.ts";
import { withLock } from "../../keeper/lock.ts";
import { quoted, shellWord } from "../../support/text.ts";
import type { BoxRef } from "../backend.ts";
import { checkoutAt } from "../git/checkout.ts";
import type { Repository } from "../git/repository.ts";
import type { HomeAccess } from "../home-access.ts";
import type { Stillness } from "../stillness.ts";
import type { Edit } from "./compare.ts";
import { eraseDrafts, writeDrafts } from "./drafts.ts";
import { type Examination, type Examining, examine, fullPath, idOf } from "./examine.ts";
import { Commits } from "./git/commits.ts";
import type { WorkTree } from "./git/scope.ts";
import type { GitPlace } from "./git/tips.ts";
import { shown } from "./names.ts";
import type { ApplyRequest } from "./options.ts";
import { paceFor } from "./pace.ts";
import { tell } from "./patch/patch.ts";
import { announce, isOvertaken, place } from "./placing.ts";
import { anchorOf } from "./real-folder.ts";
import { commonFolder, pathIn, type Review, withReviews } from "./reviews.ts";
import { Upper } from "./upper.ts";

const CONFLICTS_NAMED = 20;

function refuseConflicts(edits: Edit[], box: BoxRef): void {
  const lines = edits.flatMap((edit) => (edit.conflict ? `  ${shown(fullPath(edit))} ${edit.conflict}` : []));
  if (lines.length === 0) return;
  const more = lines.length > CONFLICTS_NAMED ? [`  and ${lines.length - CONFLICTS_NAMED} more`] : [];
  const message = [
    `Nothing was applied. The real folder has changed since the box ${quoted(box.name)} was created:`,
    ...lines.slice(0, CONFLICTS_NAMED),
    ...more,
    `Apply the other paths by name. \`holdfast diff ${shellWord(box.name)} PATH\` shows what the box has instead,`,
    "and piped to `git apply` it puts that in place of yours.",
  ];
  throw new HoldfastError("conflict", message.join("\n"));
}

function withLocks<T>(
  access: HomeAccess,
  paths: string[],
  signal: AbortSignal | undefined,
  work: () => Promise<T>,
): Promise<T> {
  const [path, ...rest] = paths;
  if (path === undefined) return work();
  return withLock({ keeper: access.keeper, path, mode: "exclusive", signal }, () =>
    withLocks(access, rest, signal, work),
  );
}

async function write(box: BoxRef, reviews: Review[], examination: Examination, commits: Commits[]): Promise<Branch[]> {
  const parts = reviews.map((review) => ({
    review,
    edits: examination.edits.filter((edit) => edit.review === review),
    drafts: new Map<string, string>(),
  }));
  const branches: Branch[] = [];
  try {
    for (const part of parts) part.drafts = await writeDrafts(part.review, part.edits, examination.pace);
    for (const each of commits) await each.store();
    for (const { review, edits } of parts) await announce(review, edits);
    for (const { folder } of reviews) folder.forget();
    const overtaken = examination.edits.filter(isOvertaken);
    refuseConflicts(
      overtaken.map((edit) => ({ ...edit, conflict: "has changed just now" })),
      box,
    );
    // Git is done with before any file of the box's is where git might read it.
    for (const each of commits) branches.push(...(await each.branch(box.name)));
    for (const { review, edits, drafts } of parts) {
      // From here on, to finish does less harm than to heed a signal.
      await place(review, edits, drafts, paceFor(undefined));
      for (const path of examination.emptied.get(review) ?? []) review.ledger.emptied.add(path);
      review.ledger.drafts = [];
    }
    return branches;
  } finally {
    for (const review of reviews) eraseDrafts(review);
    for (const { ledger } of reviews) ledger.save();
  }
}

export function apply(access: HomeAccess, box: BoxRef, request: ApplyRequest, still: Stillness): Promise<ApplyResult> {
  const { paths, signal, reviewed, commits: wantsCommits = paths === undefined } = request;
  const commits: Commits[] = [];
  const take = async (place: GitPlace, repository: Repository) => {
    const found = new Commits(access, place, repository);
    commits.push(found);
    await found.take(place);
  };
  const takeCommits = async (review: Review, upper: Upper, { repository }: WorkTree, repositories: Review[]) => {
    if (!wantsCommits || repository?.top !== review.source) return;
    const { gitFolder, commonFolder: common } = checkoutAt(review.source);
    const apart = repositories.find(({ source }) => source === common);
    if (!apart) return take({ review, upper, common: ".git", own: ".git" }, repository);
    const written = await Upper.open(access, box, apart, signal);
    if (!written) return;
    await take({ review: apart, upper: written, common: "", own: pathIn(common, gitFolder) }, repository).finally(() =>
      written.close(),
    );
  };

  const applyTo = async (reviews: Review[], repositories: Review[]): Promise<ApplyResult> => {
    for (const review of reviews) {
      await review.baseline.finish(access.keeper, signal);
      eraseDrafts(review);
    }
    const whileStill: Examining["whileStill"] = (...found) => takeCommits(...found, repositories);
    return examine({ access, box, reviews, paths, signal, still, whileStill }, async (examination) => {
      const { edits, skipped } = examination;
      if (reviewed !== undefined && reviewed !== (await idOf(edits))) {
        throw new HoldfastError(
          "conflict",
          `Nothing was applied. The changes of the box ${quoted(box.name)} are not those of the diff ` +
            `${quoted(reviewed)}. Look at its diff again.`,
        );
      }
      refuseConflicts(edits, box);
      for (const each of commits) await each.verify();
      const { changes } = await tell(examination, false);
      const branches = await write(box, reviews, examination, commits);
      return { folder: commonFolder(reviews), changes, skipped, branches };
    }).finally(() => Promise.all(commits.map((each) => each.discard())));
  };
  // The home's lock is for boxes whose folders overlap, and each folder's own is for boxes of other homes.
  return withLocks(access, [`${access.home}/apply.lock`], signal, () =>
    withReviews(access, box, signal, (reviews, repositories) => {
      const folders = reviews.map(({ folder }) => anchorOf(folder.fd));
      return withLocks(access, folders, signal, () => applyTo(reviews, repositories));
    }),
  );
}
