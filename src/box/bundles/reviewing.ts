// What compares and applies the changes in mounts for review.
import type { ApplyResult, Diff } from "../../api/review.ts";
import type { BoxRef } from "../backend.ts";
import { notYet } from "../check.ts";
import type { HomeAccess } from "../home-access.ts";
import type { ApplyRequest, DiffRequest } from "../review/options.ts";
import type { Stillness } from "../stillness.ts";

export async function beginReviews(_access: HomeAccess, _box: BoxRef): Promise<void> {}

export async function copyReviews(_access: HomeAccess, _from: BoxRef, _to: BoxRef): Promise<void> {}

export async function diff(_access: HomeAccess, _box: BoxRef, _request: DiffRequest, _still: Stillness): Promise<Diff> {
  return notYet(null, "diff");
}

export async function apply(
  _access: HomeAccess,
  _box: BoxRef,
  _request: ApplyRequest,
  _still: Stillness,
): Promise<ApplyResult> {
  return notYet(null, "apply");
}
