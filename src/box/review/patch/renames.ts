// Pairs deleted files with added ones. An overlay keeps no record of a move, so this goes by contents, as git does.
import { nameOf } from "../names.ts";
import type { Pace } from "../pace.ts";
import type { Difference, Version } from "../versions.ts";
import { linesOf } from "./lines.ts";
import { textIn } from "./text.ts";

const LEAST_SIMILARITY = 50;
// Among no more files than this, each is tried against each. Among more, only files of one name are.
const MAX_TRIED_IN_PAIRS = 16;
const MAX_SIMILAR_BYTES = 1024 * 1024;

export interface Rename {
  from: Difference;
  /** In percent. */
  similarity: number;
}

type Side = [edit: Difference, version: Version];

function grouped<T>(items: T[], keyOf: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const group = groups.get(keyOf(item)) ?? [];
    groups.set(keyOf(item), group);
    group.push(item);
  }
  return groups;
}

/** The share of the larger file's bytes that is in lines which both have. */
function similarityOf(a: Version, b: Version): number {
  const [least, most] = [Math.min(a.size, b.size), Math.max(a.size, b.size)];
  if (a.type !== "file" || b.type !== "file" || most > MAX_SIMILAR_BYTES || least * 2 <= most) return 0;
  const spare = grouped(linesOf(textIn(a) ?? ""), (line) => line);
  const shared = linesOf(textIn(b) ?? "").reduce((sum, line) => sum + (spare.get(line)?.pop()?.length ?? 0), 0);
  return Math.min(99, Math.floor((100 * shared) / most));
}

/** By the edit that adds the file. */
export async function findRenames(edits: Difference[], pace: Pace): Promise<Map<Difference, Rename>> {
  const alone = (version: Version | null, other: Version | null, edit: Difference): Side[] =>
    version && !other && version.type !== "directory" ? [[edit, version]] : [];
  let gone = edits.flatMap((edit) => alone(edit.real, edit.box, edit));
  let come = edits.flatMap((edit) => alone(edit.box, edit.real, edit));
  const [renames, taken] = [new Map<Difference, Rename>(), new Set<Difference>()];
  const pair = (from: Difference, to: Difference, similarity: number) => {
    renames.set(to, { from, similarity });
    taken.add(from).add(to);
  };
  const sift = () => {
    [gone, come] = [gone.filter(([edit]) => !taken.has(edit)), come.filter(([edit]) => !taken.has(edit))];
  };

  // Only files with a size in common are read.
  const [goneSizes, comeSizes] = [gone, come].map((sides) => new Set(sides.map(([, { size }]) => size)));
  const contents = new Map<Difference, string>();
  for (const [edit, { type, size, digest }] of [...gone, ...come]) {
    if (goneSizes?.has(size) && comeSizes?.has(size)) contents.set(edit, `${type} ${await digest()}`);
  }
  for (const byName of [true, false]) {
    // Two empty files have nothing in common but their name.
    const fit = ([edit, { size }]: Side) => contents.has(edit) && (byName || size > 0);
    const keyOf = ([edit]: Side) => `${contents.get(edit)} ${byName ? nameOf(edit.path) : ""}`;
    const sources = grouped(gone.filter(fit).reverse(), keyOf);
    for (const side of come.filter(fit)) {
      const source = sources.get(keyOf(side))?.pop();
      if (source) pair(source[0], side[0], 100);
    }
    sift();
  }

  for (const keyOf of [([edit]: Side) => nameOf(edit.path), () => ""]) {
    const sources = grouped(gone, keyOf);
    for (const [key, targets] of grouped(come, keyOf)) {
      const candidates = sources.get(key) ?? [];
      if (candidates.length + targets.length > MAX_TRIED_IN_PAIRS) continue;
      for (const [edit, version] of targets) {
        await pace();
        const scores = candidates.map(([from, old]) => ({
          from,
          score: taken.has(from) ? 0 : similarityOf(old, version),
        }));
        const [best] = scores.sort((a, b) => b.score - a.score);
        if (best && best.score >= LEAST_SIMILARITY) pair(best.from, edit, best.score);
      }
    }
    sift();
  }
  return renames;
}
