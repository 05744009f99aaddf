// Replacing pieces of a text, and masking one that comes in pieces.
import fc from "fast-check";
import { expect, test } from "vitest";
import { SecretMask } from "../../src/agent/mask.ts";
import { applyEdits } from "../../src/agent/tools/replace.ts";

const edited = (text, ...pairs) =>
  applyEdits(
    text,
    pairs.map(([oldText, newText]) => ({ oldText, newText })),
  ).text;

test.each([
  ["CRLF is kept, and given to new lines", "a\r\nb\r\nc\r\n", ["a\nb", "a\nx\ny"], "a\r\nx\r\ny\r\nc\r\n"],
  ["CRLF in the edit is folded too", "a\nb\n", ["a\r\nb", "x\r\ny"], "x\ny\n"],
  ["mixed endings stay as they are", "a\r\nb\nc\r\nd\n", ["a\nb\nc\nd", "a\nb\nC\nd"], "a\r\nb\nC\r\nd\n"],
  ["a last line with no ending takes that of the one before", "a\r\nb", ["b", "b\nc"], "a\r\nb\r\nc"],
  ["a whole line goes with its CRLF", "a\r\nb\r\nc", ["\nb", ""], "a\r\nc"],
  ["a BOM is kept", "\ufeffa\n", ["a", "b"], "\ufeffb\n"],
  ["a BOM in the edit is not doubled", "\ufeffa\n", ["\ufeffa", "\ufeffb"], "\ufeffb\n"],
  ["$& is plain text", "a b", ["a", "$& $$ $1"], "$& $$ $1 b"],
  [
    "lookalikes match, and others are left alone",
    "“a” – b\u00a0c  \n‘x’  \n",
    ['"a" - b c\n', "new\n"],
    "new\n‘x’  \n",
  ],
  ["an exact match wins over a lookalike", '“a” "a"', ['"a"', "b"], "“a” b"],
  ["the line before a loose match keeps its blanks", "a  \r\n‘b’\r\n", ["\n'b'", "\nc"], "a  \r\nc\r\n"],
  ["half of a pair of surrogates is no problem", "😀", ["😀", "😁"], "😁"],
])("%s", (_name, text, pair, expected) => {
  expect(edited(text, pair)).toBe(expected);
});

test("several edits are all found in the original", () => {
  expect(
    applyEdits("a\nb\nc\n", [
      { oldText: "c", newText: "a" },
      { oldText: "a", newText: "c\nc" },
    ]),
  ).toEqual({
    text: "c\nc\nb\na\n",
    lines: [1, 3],
  });
});

test.each([
  ["x x x", [["x", "y"]], "matches 3 times"],
  ["aaa", [["aa", "b"]], "matches 2 times"],
  ["‘a’ ‘a’", [["'a'", "b"]], "matches 2 times"],
  ["a".repeat(1e6), [["a".repeat(1e4), "b"]], "1000 or more"],
  ["abc", [["", "x"]], "is empty"],
  ["abc", [["b", "b"]], "are the same"],
  ["‘a’", [["'a'", "‘a’"]], "has that text already"],
  [
    "abc",
    [
      ["a", "x"],
      ["z", "y"],
    ],
    "In edit 2, oldText was not found",
  ],
  [
    "abc",
    [
      ["ab", "xb"],
      ["bc", "by"],
    ],
    "Edits 1 and 2 overlap",
  ],
  ["abc", [], "from 1 to 256"],
])("refusal %# says %2$j", (text, pairs, message) => {
  expect(() => edited(text, ...pairs)).toThrow(message);
});

test("changing one line leaves every other byte as it was", () => {
  const line = fc.tuple(fc.constantFrom("", " ", "\t", "“é”", "–"), fc.constantFrom("\n", "\r\n", " \r\n"));
  fc.assert(
    fc.property(fc.array(line, { minLength: 1 }), fc.nat(), (parts, choice) => {
      const lines = parts.map(([text, ending], index) => `<${index}>${text}${ending}`);
      const at = choice % lines.length;
      const context = lines
        .slice(Math.max(0, at - 2), at + 3)
        .join("")
        .replaceAll("\r", "");
      const whole = lines.join("");
      expect(edited(whole, [context, context.replace(`<${at}>`, "new")])).toBe(whole.replace(`<${at}>`, "new"));
    }),
  );
});

test("a key is masked wherever a stream is cut, but for at most its first three characters", () => {
  const key = "sk-sk-0123456789";
  const pieces = fc.array(fc.constantFrom(key, "sk-", "s", "😀", "text "), { maxLength: 8 });
  fc.assert(
    fc.property(pieces, fc.array(fc.integer({ min: 1, max: 9 }), { minLength: 1 }), (parts, steps) => {
      const [text, mask] = [parts.join(""), new SecretMask([key])];
      const stream = mask.stream();
      const given = [];
      for (let [at, turn] = [0, 0]; at < text.length; at += steps[turn++ % steps.length]) {
        given.push(stream(text.slice(at, at + steps[turn % steps.length])));
      }
      given.push(stream("", true));
      expect(given.every((piece) => piece.isWellFormed())).toBe(true);
      expect(given.join("")).toMatch(new RegExp(`^${mask.text(text).replace(/RED/g, "[sR][kE][-D]")}$`));
    }),
  );
});

test("a stand-in for a key, such as a local server takes, is not masked", () => {
  expect(new SecretMask(["test", undefined]).text("npm test")).toBe("npm test");
});
