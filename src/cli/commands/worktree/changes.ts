import type { DiffView } from "../../../api/operations/all.ts";
import { inQuotes, pathOf } from "../../../box/review/names.ts";
import { invalid } from "../../../support/failures.ts";
import { printable } from "../../../support/text.ts";
import { counted, noticePaths, printPatch } from "../../changes.ts";
import { ANY_NUMBER } from "../../command.ts";
import { gatewayCommand, JSON_FLAG } from "../../gateway/commands.ts";
import { PLACE_FLAGS, placeIn } from "../../gateway/places.ts";
import { notice, print, printJson, printLine, standard } from "../../report.ts";
import { printTable } from "../../table.ts";

type File = DiffView["files"][number];

function gitName(path: string): string {
  return /[^!-~]|["\\]/.test(path) ? inQuotes(pathOf(path)) : path;
}

function isRetyped({ old_mode, new_mode }: File): boolean {
  return !!old_mode && !!new_mode && old_mode.slice(0, 2) !== new_mode.slice(0, 2);
}

function patchOf(file: File): string {
  const { path, from, old_mode, new_mode, hunks } = file;
  if (hunks === null || (!old_mode && !new_mode)) return "";
  if (isRetyped(file)) {
    // Git takes that only as a deletion and then an addition.
    const found = `\n${hunks}`.indexOf("\n@@ -0,0 +");
    const addition = found < 0 ? hunks.length : found;
    const deletion = patchOf({ ...file, new_mode: null, hunks: hunks.slice(0, addition) });
    return deletion + patchOf({ ...file, old_mode: null, hunks: hunks.slice(addition) });
  }
  const [a, b] = [gitName(`a/${from ?? path}`), gitName(`b/${path}`)];
  const lines = [`diff --git ${a} ${b}`];
  if (!old_mode) lines.push(`new file mode ${new_mode}`);
  else if (!new_mode) lines.push(`deleted file mode ${old_mode}`);
  else if (old_mode !== new_mode) lines.push(`old mode ${old_mode}`, `new mode ${new_mode}`);
  if (from !== null) lines.push(`rename from ${gitName(from)}`, `rename to ${gitName(path)}`);
  if (hunks) lines.push(`--- ${old_mode ? a : "/dev/null"}`, `+++ ${new_mode ? b : "/dev/null"}`);
  return `${lines.join("\n")}\n${hunks}`;
}

function statRow({ status, path, from, lines, conflict }: File): string[] {
  const counts = lines ? `+${lines.added} -${lines.deleted}` : "binary";
  return [conflict ? "conflict" : status, counts, from === null ? path : `${from} => ${path}`];
}

function printDiff(files: File[]): void {
  const patch = files.map(patchOf).join("");
  if (standard("stdout").isTTY) printPatch(Buffer.from(patch));
  else print(patch);
  const pathsOf = (isChosen: (file: File) => boolean) => files.filter(isChosen).map(({ path }) => path);
  noticePaths(
    "left out, as binary or too large",
    pathsOf(({ hunks }) => hunks === null),
  );
  noticePaths(
    "conflicts to resolve",
    pathsOf(({ conflict }) => conflict),
  );
}

export const diff = gatewayCommand({
  summary: "Show a worktree's changes as a patch, untracked files included",
  usage: "FOLDER|BRANCH",
  flags: {
    ...PLACE_FLAGS,
    branch: { help: "With its commits: all since it branched from the main worktree" },
    stat: { help: "Show a line for each file, with how much of it changed" },
    ...JSON_FLAG,
  },
  operands: [1, 1],
  async run(client, { flags, operands: [worktree = ""] }) {
    if (flags.stat && flags.json) throw invalid("Give one of --stat and --json.");
    const since = flags.branch ? "branch" : "commit";
    const found = await client.call("worktrees.diff", { ...placeIn(flags), worktree, since });
    if (flags.json) return printJson(found);
    if (flags.stat) printTable(["STATUS", "LINES", "FILE"], found.files.map(statRow));
    else printDiff(found.files);
    if (found.omitted_files > 0) notice(`left out, as too many: ${counted(found.omitted_files, "more file")}`);
  },
});

export const commit = gatewayCommand({
  summary: "Commit a worktree's changes, or those to some paths, and print the commit's id",
  usage: "FOLDER|BRANCH [PATH…]",
  flags: {
    ...PLACE_FLAGS,
    message: { short: "m", value: "TEXT", repeats: true, help: "The message, or one of its paragraphs" },
    reviewed: { value: "ID", help: "Refuse unless the changes are still those of the diff with this id" },
    ...JSON_FLAG,
  },
  operands: [1, ANY_NUMBER],
  async run(client, { flags, operands: [worktree = "", ...paths] }) {
    const message = flags.message.join("\n\n");
    if (message.trim() === "") throw invalid("A commit needs a message. Give it with -m.");
    const chosen = { reviewed: flags.reviewed, ...(paths.length > 0 && { paths }) };
    const made = await client.call("worktrees.commit", { ...placeIn(flags), worktree, message, ...chosen });
    return flags.json ? printJson(made) : printLine(printable(made.commit));
  },
});
