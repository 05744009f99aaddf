// What the README and docs/ hold: fenced blocks with their marks, code in prose, links and anchors.
import * as fs from "node:fs";
import { join } from "node:path";
import { ROOT } from "../support/machine.ts";

const inDocs = fs.readdirSync(join(ROOT, "docs")).filter((name) => name.endsWith(".md"));
export const PAGES = ["README.md", ...inDocs.map((name) => `docs/${name}`)];

const BLOCK = /((?:^ *<!--.*-->\n+)*)^( *)```(\w*)\n([\s\S]*?)^\2```$/gm;
const MARK = /^<!-- (needs|run by): (.+?)(?:; for: (.+))? -->$/;

/** A mark with `part` is only for the commands that have that text in them. */
function markOf(comment) {
  const [, kind, reason, part = ""] = MARK.exec(comment) ?? [];
  if (!kind) throw new Error(`${comment} is neither <!-- needs: WHAT --> nor <!-- run by: FILE -->.`);
  return { kind, reason, part };
}

export function readPage(page) {
  const source = fs.readFileSync(join(ROOT, page), "utf8");
  const blocks = [...source.matchAll(BLOCK)].map(({ 1: comments, 2: indent, 3: language, 4: text, index }) => ({
    place: `${page}:${source.slice(0, index + comments.length).split("\n").length}`,
    language,
    text: text.replace(new RegExp(`^${indent}`, "gm"), ""),
    marks: (comments.match(/<!--.*-->/g) ?? []).map(markOf),
  }));
  const prose = source.replace(BLOCK, "");
  if (/^ *(```|~~~|<!-- (needs|run by))/m.test(prose))
    throw new Error(`${page} has a fence or a mark that is of no block.`);
  return { blocks, prose };
}

const SPAN = /(`+)(.+?)(?<!`)\1(?!`)/gs;

export function codeIn(prose) {
  return [...prose.matchAll(SPAN)].map(([, , code]) => code.replace(/\s+/g, " ").replaceAll("\\|", "|").trim());
}

export function linksIn(prose) {
  const targets = [...prose.replace(SPAN, "code").matchAll(/\]\(([^)\s]+)\)/g)].map(([, target]) => target);
  return targets.filter((target) => !/^\w+:/.test(target));
}

/** As GitHub makes them of headings. */
export function anchorsIn(prose) {
  const slugs = [...prose.matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );
  return slugs.map((slug, at) => {
    const before = slugs.slice(0, at).filter((other) => other === slug).length;
    return before ? `${slug}-${before}` : slug;
  });
}
