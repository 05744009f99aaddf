// The files under a folder, for search and list. They are found by commands, so a box's links lead nowhere else.
import { compileGlob, globProblem } from "../../policy/glob.ts";
import { Gathered } from "../../support/gathered.ts";
import { quoted } from "../../support/text.ts";
import { type Ending, runCommand } from "../workplace/workplace.ts";
import { badInput, type ToolContext } from "./tool.ts";

// About a million paths.
const MAX_LISTING_BYTES = 64 * 1024 * 1024;
const MAX_GLOB_CHARACTERS = 1024;

// A repository's config could name a program to run: a monitor, or a transport for a file that it claims to lack.
const GIT_FILES =
  'GIT_ALLOW_PROTOCOL= GIT_NO_LAZY_FETCH=1 git -C "$1" -c core.fsmonitor=false -c safe.bareRepository=explicit ' +
  "ls-files -zco --exclude-standard 2>/dev/null";
const ALL_FILES =
  'cd "$1" && find . ! -path . \\( -name .git -o -name node_modules \\) -prune -o -type f -print0 2>/dev/null';

export const GLOB_FIELD = {
  type: "string",
  optional: true,
  description: 'Such as "*.ts", for names at any depth, or "src/**/*.{c,h}".',
} as const;

export interface Script {
  text: string;
  args: string[];
  input?: Buffer;
  /** It is stopped once it has written more. */
  maxBytes: number;
}

export async function runScript(script: Script, { place, signal }: ToolContext): Promise<Ending & { output: Buffer }> {
  const { text, args, input, maxBytes } = script;
  const output = new Gathered();
  const stop = new AbortController();
  const onOutput = (bytes: Buffer) => {
    if (!stop.signal.aborted) output.add(bytes);
    if (output.length > maxBytes) stop.abort();
  };
  const ending = await runCommand(
    place,
    { argv: ["sh", "-c", text, "sh", ...args], input, onOutput },
    AbortSignal.any([signal, stop.signal]),
  );
  signal.throwIfAborted();
  return { ...ending, output: output.bytes };
}

function matcherFor(glob: string | undefined): (path: string) => boolean {
  if (!glob) return () => true;
  const problem = glob.length > MAX_GLOB_CHARACTERS ? "glob is too long." : globProblem(glob);
  if (problem) throw badInput(problem);
  const matches = compileGlob(glob.replace(/^\.\//, ""), "/");
  return glob.includes("/") ? matches : (path) => matches(path.slice(path.lastIndexOf("/") + 1));
}

/** Sorted paths from the folder, less what git ignores. Of a folder that is itself ignored, it gives all. */
export async function filesUnder(folder: string, glob: string | undefined, context: ToolContext): Promise<string[]> {
  const matches = matcherFor(glob);
  const listBy = async (text: string) =>
    (await runScript({ text, args: [folder], maxBytes: MAX_LISTING_BYTES }, context)).output;
  const known = await listBy(GIT_FILES);
  const listing = known.length > 0 ? known : await listBy(ALL_FILES);
  if (listing.length > MAX_LISTING_BYTES) throw badInput(`${quoted(folder)} has too many files. Give a narrower path.`);
  const paths = listing.toString().split("\0").slice(0, -1);
  return [...new Set(paths.map((path) => path.replace(/^\.\//, "")))].filter(matches).sort();
}

/** As many lines as fit, and a remark if there are more. */
export function someOf(lines: string[], most: number, maxBytes: number, remark: string, hasMore = false) {
  let room = maxBytes;
  const shown = lines.slice(0, most).filter((line) => {
    room -= Buffer.byteLength(line) + 1;
    return room >= 0;
  });
  if (shown.length === lines.length && !hasMore) return { output: shown.join("\n") };
  return { output: `${shown.join("\n")}\n[These are the first ${shown.length}. ${remark}]`, truncated: true };
}

/** How the model would name what is in a folder that it gave as `path`. */
export function prefixOf(path: string): string {
  return /^\.\/?$/.test(path) ? "" : path.replace(/\/?$/, "/");
}
