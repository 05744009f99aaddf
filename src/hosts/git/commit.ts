// Commits a worktree's changes, or some of them.
import { HoldfastError, type RunResult } from "../../api/errors.ts";
import { ignore } from "../../support/async.ts";
import { MINUTE_MS } from "../../support/durations.ts";
import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { pathList, readChanges } from "./diff.ts";
import { failure, type Git, isObjectId, type Job, lastWords, nonsense, oneLine } from "./git.ts";
import type { Worktree } from "./listing.ts";
import { listed } from "./losses.ts";
import { chosenFiles, namesOf, requireReviewed } from "./selection.ts";
import { pathsOf } from "./status.ts";

// Hooks may run a whole suite of tests.
const PATIENCE = { timeoutMs: 10 * MINUTE_MS, wayOut: "Look at `git status` in a terminal, and commit there." };
// Linux takes no longer argument.
const MAX_MESSAGE_BYTES = 100_000;
const NOT_DONE = "Nothing was committed";

export interface CommitRequest {
  message: string;
  paths?: string[] | undefined;
  reviewed?: string | undefined;
}

function explained(job: Job, result: RunResult): HoldfastError {
  const refusal = (why: string) => new HoldfastError("conflict", `${NOT_DONE}. ${why}`);
  if (/Please tell me who you are|empty ident name|auto-detection is disabled/.test(result.stderr)) {
    return refusal(
      "Git does not know who you are on that machine. In a terminal there, run " +
        "`git config --global user.name NAME` and `git config --global user.email ADDRESS`.",
    );
  }
  if (/index\.lock/.test(result.stderr)) return refusal("Another git is at work in that worktree. Try again.");
  if (result.exitCode !== 1) return failure(job, result);
  // All that a hook prints goes to stderr.
  if (result.stdout !== "") return refusal(`The worktree ${quoted(job.folder)} has no changes.`);
  return refusal(`A hook of the repository refused it: ${lastWords(result)}`);
}

/** Returns the commit's id. What else was staged stays so, and a failure leaves the index as it was. */
export async function commit(
  git: Git,
  worktree: Worktree,
  { message, paths, reviewed }: CommitRequest,
): Promise<string> {
  if (message.trim() === "" || Buffer.byteLength(message) > MAX_MESSAGE_BYTES)
    throw invalid("A commit needs a message, of up to 100,000 bytes.");
  const { id, files, status } = await readChanges(git, worktree);
  requireReviewed(id, reviewed, NOT_DONE);
  const [conflicts] = listed(pathsOf(status, "conflicted"), "conflict");
  if (conflicts) {
    throw new HoldfastError("conflict", `${NOT_DONE}. Resolve and \`git add\` what is left of ${conflicts}.`);
  }
  const chosen = paths ? chosenFiles(files, paths) : files;
  const names = new Set(chosen.flatMap(namesOf));

  const job = { action: `commit in ${quoted(worktree.path)}`, folder: worktree.path, ...PATIENCE };
  const untracked = pathsOf(status, "untracked").filter((path) => names.has(path));
  const updateIndex = (...flags: string[]) =>
    git.attempt({ ...job, input: pathList(untracked) }, ["update-index", ...flags, "-z", "--stdin"]);
  const added = untracked.length > 0 ? await updateIndex("--add", "--replace") : undefined;
  if (added && added.exitCode !== 0) throw explained(job, added);

  const run = (...flags: string[]) =>
    git.attempt({ ...job, input: pathList([...names], ":(literal)") }, [
      "commit",
      "-q",
      `--message=${message}`,
      ...flags,
    ]);
  let result = await (paths ? run("--only", "--pathspec-from-file=-", "--pathspec-file-nul") : run("--all"));
  // Git takes no list of paths, even of them all, to end a merge or to put a folder in a file's place.
  const needsAll = /cannot do a partial commit|does not have a commit checked out/.test(result.stderr);
  if (paths && needsAll && chosen.length === files.length) result = await run("--all");
  if (result.exitCode !== 0) {
    if (added) await updateIndex("--force-remove").catch(ignore);
    throw explained(job, result);
  }
  const made = oneLine(await git.output(job, ["rev-parse", "--verify", "HEAD"]));
  if (!isObjectId(made)) throw nonsense(job);
  return made;
}
