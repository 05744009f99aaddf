// Puts drafts in their places. The ledger says beforehand what each path may become, so a kill loses track of nothing.
import { constants, fstatSync, openSync, renameSync, rmdirSync, unlinkSync } from "node:fs";
import { HoldfastError } from "../../api/errors.ts";
import { type Edit, isUntouched } from "./compare.ts";
import { withOpen } from "./drafts.ts";
import { MAX_RULES_BYTES, RULES_FILE } from "./git/scope.ts";
import { nameOf } from "./names.ts";
import type { Pace } from "./pace.ts";
import { O_PATH } from "./real-folder.ts";
import type { Review } from "./reviews.ts";
import { signatureOf } from "./versions.ts";

/** Whether the real path is no longer what the edit was made against. */
export function isOvertaken({ review, path, real }: Edit): boolean {
  return !isUntouched(review.folder.stat(path), real, review.ledger);
}

/** A rename replaces anything but a folder, with anything but a folder. */
function goesFirst({ real, box }: Edit): boolean {
  return real !== null && (!box || real.type === "directory" || box.type === "directory");
}

export async function announce({ folder, ledger }: Review, edits: Edit[]): Promise<void> {
  for (const edit of edits) {
    const { path, box } = edit;
    ledger.begun.set(path, [await signatureOf(box), ...(box && goesFirst(edit) ? [""] : [])]);
    // Were the box's rules to count once applied, the next apply could write what no diff has shown.
    if (nameOf(path) === RULES_FILE && !ledger.rules.has(path)) {
      ledger.rules.set(path, folder.text(path, MAX_RULES_BYTES) ?? "");
    }
  }
  ledger.save();
}

function change(edit: Edit, expected: Edit["real"], call: (place: Buffer) => void): void {
  const { review, path } = edit;
  const { folder, ledger } = review;
  if (isOvertaken({ ...edit, real: expected })) {
    throw new HoldfastError(
      "conflict",
      `${folder.describe(path)} changed in the middle of the apply, and was left as it is. Other changes may have ` +
        "been applied: the diff shows what is left.",
    );
  }
  folder.at("replace", path, (place) => {
    if (!expected || expected.type === "directory" || expected.links === 1) return call(place);
    // Its other names get a new ctime from this, which must not pass for an edit.
    withOpen(openSync(place, O_PATH | constants.O_NOFOLLOW), (fd) => {
      call(place);
      ledger.unlinked.set(`${expected.inode}`, `${fstatSync(fd, { bigint: true }).ctimeNs}`);
    });
  });
}

export async function place(review: Review, edits: Edit[], drafts: Map<string, string>, pace: Pace): Promise<void> {
  for (const edit of edits.filter(goesFirst).reverse()) {
    change(edit, edit.real, edit.real?.type === "directory" ? rmdirSync : unlinkSync);
    await pace();
  }
  for (const edit of edits) {
    const draft = drafts.get(edit.path);
    // The two are in one folder, so finding the draft leaves the other's place good.
    if (draft) change(edit, goesFirst(edit) ? null : edit.real, (to) => renameSync(review.folder.placeOf(draft), to));
    await pace();
  }
  for (const { path, box } of edits) review.ledger.agree(path, await signatureOf(box));
}
