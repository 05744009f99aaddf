// Which paths of a review were asked for.
import { posix } from "node:path";
import { invalid } from "../../support/failures.ts";
import { isWithin } from "../../support/paths.ts";
import { quoted } from "../../support/text.ts";
import { foldersOver, liesIn, parentOf } from "./names.ts";
import { commonFolder, pathIn, type Review } from "./reviews.ts";

export class Selection {
  readonly paths: ReadonlySet<string>;
  readonly #ways: Set<string>;

  constructor(paths: string[]) {
    this.paths = new Set(paths);
    this.#ways = foldersOver(paths);
  }

  /** Whether the path was chosen, with all that is in it. */
  covers(path: string): boolean {
    if (this.paths.has("")) return true;
    for (let each = path; each !== ""; each = parentOf(each)) if (this.paths.has(each)) return true;
    return false;
  }

  /** Whether the path was chosen, or holds one that was. */
  touches(path: string): boolean {
    return this.#ways.has(path) || this.covers(path);
  }
}

function onHost(path: string, reviews: Review[], top: string): string {
  const absolute = posix.resolve(top, path);
  if (!path.startsWith("/") || reviews.some(({ source }) => isWithin(absolute, source))) return absolute;
  const holders = reviews.filter(({ target }) => isWithin(absolute, target));
  const [holder] = holders.sort((a, b) => b.target.length - a.target.length);
  return holder ? holder.source + absolute.slice(holder.target.length) : absolute;
}

export function selectionOf(review: Review, reviews: Review[], paths: string[] | undefined): Selection {
  const top = commonFolder(reviews);
  const chosen = (paths ?? ["."]).flatMap((given) => {
    const absolute = onHost(given, reviews, top);
    const path = given !== "" && isWithin(absolute, top) ? pathIn(top, absolute) : undefined;
    if (path === undefined || !reviews.some(({ prefix }) => liesIn(path, prefix) || liesIn(prefix, path))) {
      throw invalid(`${quoted(given)} is not under review. Give paths from ${quoted(top)}, as the diff shows them.`);
    }
    if (liesIn(review.prefix, path)) return "";
    return liesIn(path, review.prefix) ? pathIn(review.source, absolute) : [];
  });
  return new Selection(chosen);
}
