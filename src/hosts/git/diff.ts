// A worktree's changes, untracked files included, read without touching its index.
import { HoldfastError } from "../../api/errors.ts";
import type { DiffView } from "../../api/operations/all.ts";
import { bytesOf, pathOf } from "../../box/review/names.ts";
import { MINUTE_MS } from "../../support/durations.ts";
import { quoted } from "../../support/text.ts";
import { failure, type Git, isObjectId, type Job, linesIn, nonsense, oneLine, SETTINGS, tooLarge } from "./git.ts";
import type { Worktree } from "./listing.ts";
import { type ChangedFile, MAX_PATCH_BYTES, unquoted, withHunks } from "./patch.ts";
import { IGNORE_ADVICE, pathsOf, type Uncommitted, uncommitted } from "./status.ts";

const DIFF_TIMEOUT_MS = MINUTE_MS;
// Git takes a larger file for binary, and so never holds it in memory.
const LARGEST_TEXT = "4m";
const END = "\nend of diff\n";
const STATUSES: Record<string, ChangedFile["status"]> = { A: "added", D: "deleted", R: "renamed" };

// In a copy of the index, untracked files are marked as about to be added, which stores none of their contents.
// The id is a hash of HEAD, and of each changed file's name, mode and contents. It is taken before the patch, so that
// it never stands for something newer than was shown. Its input is the pathspecs, "$1" the base, and the rest flags.
const SCRIPT = `
git() {
  command git ${SETTINGS.join(" ")} -c core.hooksPath=/dev/null -c core.splitIndex=false -c core.safecrlf=false "$@"
}
compare() {
  largest=$1; shift
  git -c core.bigFileThreshold=$largest diff-index --no-ext-diff --no-textconv --ignore-submodules=dirty "$@" --
}
index=$(git rev-parse --git-path index)
head=$(git rev-parse --quiet --verify HEAD || git hash-object -t tree /dev/null)
base=\${1:-$head}; shift
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
[ ! -e "$index" ] || cp -p "$index" "$scratch/index"
export GIT_INDEX_FILE="$scratch/index"
git -c core.sparseCheckout=false add --intent-to-add --pathspec-from-file=- --pathspec-file-nul
git update-index -q --unmerged --refresh >/dev/null
{ echo "$head"; compare 1 --patch --full-index --no-renames "$head"; } >"$scratch/summary"
git hash-object --stdin <"$scratch/summary"
{ compare ${LARGEST_TEXT} -M --raw --numstat "$@" "$base" && printf %s '${END}'; } | head -c ${MAX_PATCH_BYTES}
`;

export interface Changes {
  id: string;
  files: ChangedFile[];
  status: Uncommitted[];
  patch: string;
  isPatchWhole: boolean;
}

/** For git's stdin, with a NUL after each. */
export function pathList(paths: string[], magic = ""): Buffer {
  return bytesOf(paths.map((path) => `${magic}${pathOf(path)}\0`).join(""));
}

/** `--raw` has a line for each file, and `--numstat` then has one for each that really differs, in the same order. */
function filesIn(listing: string, job: Job): ChangedFile[] {
  const lines = linesIn(listing);
  const counts = lines.filter((line) => !line.startsWith(":")).map((line) => line.split("\t"));
  let next = 0;
  return lines.flatMap((line) => {
    if (!line.startsWith(":")) return [];
    const [, before, after, letter = "", first, second] =
      /^:(\d{6}) (\d{6}) \S+ \S+ (\w)\d*\t([^\t]+)(?:\t(.+))?$/.exec(line) ?? [];
    if (!before || !after || !first) throw nonsense(job);
    if (!second && counts[next]?.[2] !== first) return [];
    const [added = Number.NaN, deleted = Number.NaN] = counts[next++]?.map(Number) ?? [];
    return {
      path: unquoted(second ?? first),
      status: STATUSES[letter] ?? "modified",
      from: second ? unquoted(first) : null,
      old_mode: letter === "A" ? null : before,
      new_mode: letter === "D" ? null : after,
      lines: [added, deleted].every((count) => Number.isSafeInteger(count) && count >= 0) ? { added, deleted } : null,
      conflict: false,
    };
  });
}

/** One that the worktree has as it was at the base is still to be resolved. */
function withConflicts(files: ChangedFile[], status: Uncommitted[]): ChangedFile[] {
  const conflicts = new Set(pathsOf(status, "conflicted"));
  const marked = files.map((file) => ({ ...file, conflict: conflicts.delete(file.path) }));
  const unchanged = { status: "modified", from: null, old_mode: null, new_mode: null, conflict: true } as const;
  return [...marked, ...[...conflicts].map((path) => ({ path, ...unchanged, lines: { added: 0, deleted: 0 } }))];
}

async function branchPoint(git: Git, job: Job, { repository, head, isMain }: Worktree): Promise<string> {
  if (isMain || !head) return "";
  const result = await git.attempt({ ...job, folder: repository }, ["merge-base", "HEAD", head]);
  if (isObjectId(oneLine(result.stdout))) return oneLine(result.stdout);
  if (result.exitCode !== 1) throw failure(job, result);
  const why = "its branch has no commit in common with the main worktree's. Compare it with its last commit";
  throw new HoldfastError("conflict", `Cannot ${job.action}: ${why}.`);
}

export async function readChanges(
  git: Git,
  worktree: Worktree,
  { since = "commit", wantsPatch = false }: { since?: "commit" | "branch"; wantsPatch?: boolean } = {},
): Promise<Changes> {
  const job = { action: `read the changes in ${quoted(worktree.path)}`, folder: worktree.path, wayOut: IGNORE_ADVICE };
  const [status, base] = await Promise.all([
    uncommitted(git, job.folder),
    since === "branch" ? branchPoint(git, job, worktree) : "",
  ]);
  const input = Buffer.concat([pathList(["."]), pathList(pathsOf(status, "repository"), ":(exclude,literal)")]);
  const reading = { ...job, input, timeoutMs: DIFF_TIMEOUT_MS, maxOutputBytes: MAX_PATCH_BYTES + 1024 };
  const result = await git.script(reading, SCRIPT, [base, ...(wantsPatch ? ["--patch"] : [])]);

  const isPatchWhole = result.stdout.endsWith(END);
  const isCutShort = Buffer.byteLength(result.stdout) >= MAX_PATCH_BYTES;
  if (result.exitCode !== 0 || !(isPatchWhole || isCutShort)) throw failure(job, { ...result, stdout: "" });
  const output = isPatchWhole ? result.stdout.slice(0, -END.length) : result.stdout;
  const id = output.slice(0, output.indexOf("\n"));
  if (!isObjectId(id) || result.truncated) throw nonsense(job);
  const gap = output.indexOf("\n\n");
  if (gap < 0 && !isPatchWhole) throw tooLarge(reading);
  const [listing, patch] =
    gap < 0 ? [output.slice(id.length), ""] : [output.slice(id.length, gap), output.slice(gap + 2)];
  return { id, files: withConflicts(filesIn(listing, job), status), status, patch, isPatchWhole };
}

export async function diffOf(git: Git, worktree: Worktree, since: "commit" | "branch"): Promise<DiffView> {
  const { id, files, patch, isPatchWhole } = await readChanges(git, worktree, { since, wantsPatch: true });
  return { id, ...withHunks(files, patch, isPatchWhole) };
}
