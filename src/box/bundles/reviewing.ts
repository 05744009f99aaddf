// What compares and applies the changes in mounts for review, and compares a box with its origin.
export { apply } from "../review/apply.ts";
export { listInBackground } from "../review/baseline/baseline.ts";
export { diff } from "../review/diff.ts";
export { patchAgainst } from "../review/origin/origin.ts";
export { beginReviews, copyReviews } from "../review/reviews.ts";
