// What compares and applies the changes in mounts for review.
export { apply } from "../review/apply.ts";
export { listInBackground } from "../review/baseline/baseline.ts";
export { diff } from "../review/diff.ts";
export { beginReviews, copyReviews } from "../review/reviews.ts";
