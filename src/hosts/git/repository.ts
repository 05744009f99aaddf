// Finds the repository that a folder belongs to, and clones one.
import { posix } from "node:path";
import { HoldfastError } from "../../api/errors.ts";
import { MINUTE_MS } from "../../support/durations.ts";
import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { failure, type Git, lastWords, nonsense, oneLine } from "./git.ts";
import { recordedWorktrees } from "./listing.ts";

const CLONE_TIMEOUT_MS = 15 * MINUTE_MS;
const SIGN_IN_ADVICE =
  "Give git on that machine a credential helper or an SSH key, and use a URL with no secret in it.";

/** Its own folder, with no link in the path, from any folder of it or of one of its worktrees. */
export async function findRepository(git: Git, folder: string): Promise<string> {
  const job = { action: `use ${quoted(folder)} as a repository`, folder, looksUpward: true };
  const [own, top, recorded] = await Promise.all([
    git.attempt(job, ["rev-parse", "--absolute-git-dir"]),
    git.attempt(job, ["rev-parse", "--show-toplevel"]),
    recordedWorktrees(git, job).catch((error: Error) => error),
  ]);
  if (/cannot change to|not a git repository \(/i.test(own.stderr)) {
    const state = /cannot change to/i.test(own.stderr) ? "is no folder that can be entered" : "is in no git repository";
    const wayOut = "Check the path, or give a URL to clone there, as with `holdfast repo add --clone URL FOLDER`.";
    throw new HoldfastError("not_found", `${quoted(folder)} ${state}. ${wayOut}`);
  }
  if (own.exitCode !== 0) throw failure(job, own);
  if (recorded instanceof Error) throw recorded;
  const isLinked = /\/worktrees\/[^/]+$/.test(oneLine(own.stdout));
  const path = (!isLinked && top.exitCode === 0 && oneLine(top.stdout)) || recorded[0]?.path;
  if (!path?.startsWith("/") || path.length > 4096 || path.includes("\0")) throw nonsense(job);
  return path;
}

/** Such as "app", for /src/app, /srv/app.git or /src/app/.bare. */
export function nameOfRepository(path: string): string {
  const name = posix.basename(path).replace(/\.(git|bare)$/, "");
  return name || posix.basename(posix.dirname(path)) || "repository";
}

/** A secret in a URL would be in the machine's list of processes, and then in the clone's settings. None is shown. */
export function checkCloneUrl(url: string): void {
  if (/^[-\s]|^[\w+.-]+::|\p{Cc}/u.test(url)) {
    throw invalid("That is no URL to clone. Give one such as https://HOST/PATH or USER@HOST:PATH, or a folder.");
  }
  const [, scheme, authority = "", rest = ""] = /^([\w+.-]+):\/\/([^/]*)(.*)$/.exec(url) ?? [];
  const hasPassword = /^[^/@]*:[^/]*@/.test(scheme ? authority : url);
  // Over HTTP, a token often stands in the place of a user's name.
  const hasToken = !!scheme && !/ssh|file/i.test(scheme) && /[@?]/.test(authority + rest.replace(/@/g, ""));
  if (hasPassword || hasToken) throw invalid(`The URL has a user's name, a password or a query. ${SIGN_IN_ADVICE}`);
}

/** A folder that is a clone of that URL already is left as it is. */
export async function cloneRepository(git: Git, given: string, folder: string): Promise<void> {
  checkCloneUrl(given);
  const url = given.startsWith("~/") ? await git.absolute(given) : given;
  const action = `clone into ${quoted(folder)}`;
  const [start, isCheckedOut, origin] = await Promise.all([
    git.absolute("."),
    // A clone that was killed has its origin, but never came to this.
    git.exists(`${folder}/.git/index`).catch(() => false),
    git.attempt({ action, folder }, ["config", "--local", "--get", "remote.origin.url"]),
  ]);
  if (isCheckedOut && oneLine(origin.stdout) === url) return;
  const job = {
    action,
    folder: start,
    timeoutMs: CLONE_TIMEOUT_MS,
    wayOut: "Remove what is there, and clone it in a terminal.",
  };
  const result = await git.attempt(job, ["clone", "--quiet", "--", url, folder]);
  if (result.exitCode === 0) return;
  if (/already exists and is not an empty/.test(result.stderr)) {
    throw new HoldfastError("already_exists", `Cannot ${action}: something else is there. Choose another folder.`);
  }
  if (!/prompts disabled|Authentication failed|Permission denied \(|Host key verification/.test(result.stderr))
    throw failure(job, result);
  throw new HoldfastError(
    "conflict",
    `Cannot ${action}, since git has nobody to ask there. ${SIGN_IN_ADVICE} Git says: ${lastWords(result)}`,
  );
}
