import { absolutePath, requirePlainFile } from "./files.ts";
import { badInput, defineTool, ToolError } from "./tool.ts";
import { filesUnder, GLOB_FIELD, prefixOf, runScript, someOf } from "./tree.ts";

const MAX_MATCHES = 200;
const MAX_LINE_CHARACTERS = 400;
const MAX_PATTERN_CHARACTERS = 4096;
// Room for the matches that are shown, even if some are in minified files.
const MAX_FOUND_BYTES = 4 * 1024 * 1024;
const BAD_PATTERN = 2;
const NO_GREP = 3;

// The pattern runs where the tools do, so that one which takes for ever costs a timeout, and not this process.
const GREP = `command -v grep >/dev/null && command -v xargs >/dev/null || exit ${NO_GREP}
syntax=$1
[ "$syntax" != -P ] || echo a | grep -qP a 2>/dev/null || syntax=-E
echo | grep $syntax -e "$3" >/dev/null
[ $? -lt 2 ] || exit ${BAD_PATTERN}
xargs -0 grep -rsHnI $syntax $2 -e "$3" -- 2>/dev/null
exit 0`;

export const SEARCH = defineTool({
  name: "search",
  effect: "reads",
  description: "Finds lines in files, and gives them as PATH:LINE:TEXT. It skips binary files and what git ignores.",
  fields: {
    pattern: { type: "string", description: "A regular expression." },
    path: { type: "string", optional: true, description: "A file or a folder. Default: the working folder." },
    glob: GLOB_FIELD,
    literal: { type: "boolean", optional: true, description: "Takes the pattern as plain text." },
    ignore_case: { type: "boolean", optional: true },
  },
  async run({ pattern, path: given, glob, literal, ignore_case }, context) {
    const { place, mask, maxOutputBytes } = context;
    if (pattern === "" || /[\0\n]/.test(pattern) || pattern.length > MAX_PATTERN_CHARACTERS) {
      throw badInput(`pattern must be one line, of 1 to ${MAX_PATTERN_CHARACTERS} characters.`);
    }
    const shown = given || ".";
    const path = absolutePath(place, shown);
    const info = await place.files.stat(path, { follow: true });
    if (info.type !== "directory") requirePlainFile(shown, info);
    const names =
      info.type === "file" ? [shown] : (await filesUnder(path, glob, context)).map((name) => prefixOf(shown) + name);
    if (names.length === 0) return { output: "[There are no such files to search]" };

    const args = [literal ? "-F" : "-P", ignore_case ? "-i" : "", pattern];
    // To grep, a lone "-" is its input.
    const input = Buffer.from(names.map((name) => `${name === "-" ? "./-" : name}\0`).join(""));
    const { exitCode, output } = await runScript({ text: GREP, args, input, maxBytes: MAX_FOUND_BYTES }, context);
    const text = mask.text(output.toString());
    if (exitCode === BAD_PATTERN) throw badInput(`${text.trim()}. Mend the pattern, or set literal.`);
    if (exitCode === NO_GREP) throw new ToolError("not_available", "This needs grep and xargs, and one is missing.");

    const lines = text.split("\n", MAX_MATCHES + 2).slice(0, -1);
    const hasMore = output.length > MAX_FOUND_BYTES;
    if (lines.length === 0) return { output: hasMore ? `${text.slice(0, MAX_LINE_CHARACTERS)}…` : "[No matches]" };
    const cut = lines.map((line) =>
      line.length > MAX_LINE_CHARACTERS ? `${line.slice(0, MAX_LINE_CHARACTERS)}…` : line,
    );
    return someOf(cut, MAX_MATCHES, maxOutputBytes, "Narrow the pattern, the path or the glob.", hasMore);
  },
});
