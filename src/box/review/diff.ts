import type { Diff } from "../../api/review.ts";
import type { BoxRef } from "../backend.ts";
import type { HomeAccess } from "../home-access.ts";
import type { Stillness } from "../stillness.ts";
import { examine, idOf } from "./examine.ts";
import type { DiffRequest } from "./options.ts";
import { tell } from "./patch/patch.ts";
import { commonFolder, withReviews } from "./reviews.ts";

export function diff(access: HomeAccess, box: BoxRef, request: DiffRequest, still: Stillness): Promise<Diff> {
  const { paths, signal, patch: wantsPatch = true } = request;
  return withReviews(access, box, signal, (reviews) =>
    examine({ access, box, reviews, paths, signal, still }, async (examination) => {
      const { edits, skipped } = examination;
      const { changes, patch } = await tell(examination, wantsPatch);
      return { id: await idOf(edits), folder: commonFolder(reviews), changes, skipped, patch };
    }),
  );
}
