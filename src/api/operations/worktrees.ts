// Git repositories and their worktrees, on hosts and in boxes; and the boxes for review on the gateway's machine.
import { z } from "zod";
import { count, nothing, text, time, words } from "./fields.ts";
import { operation } from "./operation.ts";
import { PLACE, path, place } from "./places.ts";

const REPOSITORY = { ...PLACE, repository: path.describe("Its name, id or folder") };
const WORKTREE = { ...PLACE, worktree: path.describe("Its folder, or its branch") };
const REVIEW = { box: text(160).describe("Its name or id") };
const paths = z.array(path).max(10_000).optional().describe("Only these files or folders, as the diff names them");
const reviewed = text(128).optional().describe("The id of the whole diff. If that has changed, nothing is done");
const mode = z.string().nullable().describe('As git writes it, such as "100755". Null where there is no file');

const repository = z.object({ id: z.string(), place, name: z.string(), path: z.string(), created_at: time });

const worktree = z.object({
  repository: z.string().describe("Its id"),
  path: z.string(),
  branch: z.string().nullable().describe("Null if its HEAD is detached"),
  head: z.string().nullable().describe("Null before the first commit"),
  is_main: z.boolean().describe("It is the repository's own folder"),
  is_missing: z.boolean().describe("Its folder has gone"),
  changed_files: count.nullable().describe("Uncommitted ones. Null if git could not tell"),
  ahead: count.nullable().describe("Its commits that the main worktree's HEAD lacks. Null likewise"),
});

const diff = z.object({
  id: z.string().describe("Stands for exactly these changes"),
  files: z.array(
    z.object({
      path: z.string(),
      status: z.enum(["added", "modified", "deleted", "renamed"]),
      from: z.string().nullable(),
      old_mode: mode,
      new_mode: mode,
      lines: z.object({ added: count, deleted: count }).nullable().describe("Null for a binary file"),
      conflict: z.boolean(),
      hunks: z.string().nullable().describe('Its unified diff, from the first "@@". Null if binary, or too large'),
    }),
  ),
  omitted_files: count.describe("Those past the most that are listed"),
});

export const WORKTREES = {
  "repositories.create": operation("POST /orgs/{org}/repositories", {
    summary: "Add a git repository that is on a host or in a box, or clone one there",
    role: "member",
    repeatable: true,
    input: {
      ...PLACE,
      path: path.describe("A relative one starts at the home folder, or at the box's working folder"),
      name: text(128).optional().describe("Default: its folder's"),
      clone: text(4096).optional().describe("A URL to clone into that folder first"),
    },
    output: repository,
  }),
  "repositories.list": operation("GET /orgs/{org}/repositories", {
    summary: "List the repositories that you may use, or those of one place",
    role: "member",
    input: PLACE,
    output: z.object({ items: z.array(repository) }),
  }),
  "repositories.remove": operation("DELETE /orgs/{org}/repositories", {
    summary: "Forget a repository. Its files and worktrees stay",
    role: "member",
    input: REPOSITORY,
    output: nothing,
  }),
  "worktrees.create": operation("POST /orgs/{org}/worktrees", {
    summary: "Make a worktree on a branch, and the branch if there is none of that name",
    role: "member",
    input: {
      ...REPOSITORY,
      branch: text(255),
      base: text(255)
        .optional()
        .describe("Where a new branch starts. Default: a remote's branch of that name, or the main worktree's HEAD"),
      path: path.optional().describe("Default: beside the repository, in REPOSITORY.worktrees/BRANCH"),
    },
    output: worktree,
  }),
  "worktrees.list": operation("GET /orgs/{org}/worktrees", {
    summary: "Ask git for the worktrees of a place, or of one repository. If it cannot tell, that is an error",
    role: "member",
    input: { ...PLACE, repository: REPOSITORY.repository.optional() },
    output: z.object({ items: z.array(worktree) }),
  }),
  "worktrees.remove": operation("DELETE /orgs/{org}/worktrees", {
    summary: "Delete a worktree. It is refused, naming what would be lost, for uncommitted or unmerged work",
    role: "member",
    input: { ...WORKTREE, force: z.boolean().default(false).describe("Whatever is lost. The branch is then kept") },
    output: z.object({ deleted_branch: z.string().nullable().describe("Its branch, if that was wholly merged") }),
  }),
  "worktrees.diff": operation("GET /orgs/{org}/worktrees/diff", {
    summary: "Show a worktree's changes, untracked files included",
    role: "member",
    input: {
      ...WORKTREE,
      since: z
        .enum(["commit", "branch"])
        .default("commit")
        .describe("Its last commit, or where it branched from the main worktree"),
    },
    output: diff,
  }),
  "worktrees.commit": operation("POST /orgs/{org}/worktrees/commits", {
    summary: "Commit a worktree's changes",
    role: "member",
    input: { ...WORKTREE, message: text(65_536), paths, reviewed },
    output: z.object({ commit: z.string() }),
  }),
  "reviews.list": operation("GET /reviews", {
    summary: "List the boxes of the gateway's own home that were made with --review",
    role: "platform",
    input: {},
    output: z.object({
      items: z.array(z.object({ id: z.string(), name: z.string(), status: z.string(), folders: words })),
    }),
  }),
  "reviews.diff": operation("GET /reviews/{box}/diff", {
    summary: "Show what such a box has changed",
    role: "platform",
    input: REVIEW,
    output: diff.extend({ folder: z.string() }),
  }),
  "reviews.apply": operation("POST /reviews/{box}/apply", {
    summary: "Write those changes to the real folder",
    role: "platform",
    input: { ...REVIEW, paths, reviewed },
    output: z.object({ applied: count, branches: words }),
  }),
};
