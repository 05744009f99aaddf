// Seeded scripts of edits, and the parts that can be held against git or against their own definition.
import * as fs from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { ignores, withRules } from "../../src/box/review/git/ignore-rules.ts";
import { pathOf, textOf } from "../../src/box/review/names.ts";
import { differences } from "../../src/box/review/patch/lines.ts";
import { tempFolder, testWith, writeFiles } from "../support/machine.ts";
import { expectAgreement, openReview, sh } from "./rig.ts";

const SEED = Number(process.env.HOLDFAST_TEST_SEED ?? 1);
const NAMES = ["a", "b", "c", "a b", " x ", "q\\x22\\x5c", "new\\nline", "\\xff\\xfe", "\\xc3\\xa9", "t\\tb"];
const LINES = ["one\\n", "two\\n", "three\\r\\n", "\\n", "-- x\\n", "@@ -1 +1 @@\\n", "\\xe9\\n", "open", " \\n"];

const name = fc.oneof(fc.constantFrom("a", "b"), fc.constantFrom(...NAMES));
const path = fc.array(name, { minLength: 1, maxLength: 3 }).map((names) => `$'./${names.join("/")}'`);
const text = fc.array(fc.constantFrom(...LINES), { maxLength: 30, size: "max" }).map((lines) => lines.join(""));
const contents = fc.oneof(
  { arbitrary: text, weight: 4 },
  text.map((each) => `\\0${each}`),
);
// Most steps work on something that is there: `any N TEST` sets $p to it.
const ANY = `any() { mapfile -d '' all < <(find . -mindepth 1 $2 -print0 | LC_ALL=C sort -z); p=\${all[$1 % (\${#all[@]} + 1)]}; [ -n "$p" ]; }`;
const some = (filter = "") => fc.nat(999).map((number) => `any ${number} '${filter}' &&`);
const step = (parts, build) => fc.tuple(...parts).map((values) => build(...values));
const adding = step([path, contents], (to, bytes) => `p=${to}; mkdir -p "\${p%/*}" && printf -- '${bytes}' > "$p"`);
const editing = fc.oneof(
  adding,
  step([some("-type f"), contents], (any, bytes) => `${any} printf -- '${bytes}' >> "$p"`),
  step([some("-type f"), fc.nat(9)], (any, line) => `${any} sed -i '${line + 1}d; ${line + 9}s/^/>/' "$p"`),
  step([some("-type f"), fc.constantFrom("755", "644", "600")], (any, mode) => `${any} chmod ${mode} "$p"`),
  step([some()], (any) => `${any} rm -r "$p"`),
  step([some()], (any) => `${any} touch -h "$p"`),
  step([some(), path], (any, to) => `${any} mv -T "$p" ${to}`),
  step([some(), contents], (any, bytes) => `${any} rm -r "$p" && printf -- '${bytes}' > "$p"`),
  step([some(), name], (any, inner) => `${any} rm -r "$p" && mkdir "$p" && echo in > "$p"/$'${inner}'`),
  step([some(), name], (any, target) => `${any} rm -r "$p" && ln -s $'./${target}' "$p"`),
  step([path], (to) => `mkdir -p ${to}`),
);

function scriptOf(steps, seed, numRuns) {
  return `set +e; ${ANY}\n${fc.sample(steps, { seed, numRuns }).join("\n")}\ntrue`;
}

testWith("git").each([0, 1, 2, 3, 4, 5].map((round) => SEED * 100 + round))(
  "after the edits of seed %i, the box, the patch and the applied folder agree",
  async (seed) => {
    const review = await openReview({}, scriptOf(adding, seed, 25));
    await review.inBox(scriptOf(editing, seed, 25));
    const { changes } = await review.box.diff();
    expect(changes.length).toBeGreaterThan(0);
    if (seed % 2) await review.box.apply({ paths: changes.filter((_, n) => n % 3 === 0).map((each) => each.path) });
    await expectAgreement(review);
    await review.inBox(scriptOf(editing, -seed, 25));
    await expectAgreement(review);
  },
);

function rebuilt(before, after, spans) {
  let done = 0;
  const parts = spans.map(([x, xEnd, y, yEnd]) => {
    const part = [...before.slice(done, x), ...after.slice(y, yEnd)];
    done = xEnd;
    return part;
  });
  return [...parts.flat(), ...before.slice(done)];
}

function editsIn(spans) {
  return spans.reduce((sum, [x, xEnd, y, yEnd]) => sum + xEnd - x + yEnd - y, 0);
}

test("a short text's differences rebuild it with the fewest edits", () => {
  const lines = fc.array(fc.constantFrom("a", "b", "c"), { maxLength: 25, size: "max" });
  const property = fc.property(lines, lines, (before, after) => {
    const shared = before.reduce(
      (row, line) =>
        after.reduce((next, other, y) => next.concat(line === other ? row[y] + 1 : Math.max(next[y], row[y + 1])), [0]),
      Array(after.length + 1).fill(0),
    );
    const spans = differences(before, after);
    expect(rebuilt(before, after, spans)).toEqual(after);
    expect(editsIn(spans)).toBe(before.length + after.length - 2 * shared.at(-1));
  });
  fc.assert(property);
});

test("a long text with many edits gets a small patch, and one with no pattern a right one", () => {
  const before = Array.from({ length: 60_000 }, (_, index) => `${index}`);
  const after = before.map((line, index) => (index % 10 ? line : "edited"));
  expect(editsIn(differences(before, after))).toBe(12_000);
  const [a, b] = [1, 2].map((seed) => fc.sample(fc.constantFrom("0", "1"), { seed, numRuns: 60_000 }));
  expect(rebuilt(a, b, differences(a, b)).join("")).toBe(b.join(""));
});

test("any bytes of a name survive being text", () => {
  const piece = fc.oneof(fc.uint8Array({ maxLength: 4 }), fc.string({ unit: "binary", maxLength: 2 }));
  const bytes = fc
    .array(piece)
    .map((pieces) => Buffer.concat(pieces.map((each) => Buffer.from(each))).toString("latin1"));
  fc.assert(fc.property(bytes, (each) => pathOf(textOf(each)) === each));
});

testWith("git")("ignore rules match what git's do", () => {
  const pieces = ["a", "b", "ab", "*", "*", "?", "/", "/", "/**/", "**/", "/**", "[ab]", "[!a]", "[a-c]", "[]]", "["];
  const odd = ["[[:digit:]]", "\\*", "\\ ", " ", ".", "#", "\\"];
  const pattern = fc.array(fc.constantFrom(...pieces, ...pieces, ...odd), { minLength: 1, maxLength: 4 });
  const line = step([fc.constantFrom("", "", "!"), pattern], (sign, parts) => sign + parts.join(""));
  const files = fc.sample(fc.array(line, { minLength: 1, maxLength: 3 }), { seed: SEED, numRuns: 600 }).map((lines) =>
    // Git's own reading of a "**" that follows a name has changed between its releases.
    lines.map((each) => each.replace(/(?<=[^/*!])\*{2,}/g, "*")).join("\r\n"),
  );
  const paths = ["a", "b", "ab", "a ", "*", "]", "1", "a.b", "a/a", "a/b", "b/ab", "a/b/a", "b/b/a/b"];
  const top = writeFiles(tempFolder(), Object.fromEntries(files.map((rules, n) => [`${n}/.gitignore`, rules])));
  const all = files.flatMap((_, n) => paths.map((each) => `${n}/${each}`));
  const gits = sh(top, "git init -q; git check-ignore --no-index --stdin -z", { input: all.join("\0") }).split("\0");

  const ours = all.filter((each) => {
    const names = each.split("/");
    const rules = withRules(undefined, fs.readFileSync(`${top}/${names[0]}/.gitignore`, "latin1"), 1, false);
    return names.some((_, n) => n > 0 && ignores(rules, names.slice(0, n + 1).join("/"), n < names.length - 1));
  });
  const told = (list) => list.map((each) => `${each} by ${JSON.stringify(files[Number.parseInt(each, 10)])}`);
  expect(told(ours)).toEqual(told(gits.slice(0, -1)));
});
