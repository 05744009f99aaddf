// What `holdfast backup` and `holdfast restore` have in common.
import type { Item, Report } from "../../gateway/backup/report.ts";
import { printable } from "../../support/text.ts";
import { jsonText, standard, warn } from "../report.ts";
import { SERVE_FLAGS } from "./serve-flags.ts";

/** The rest was done, and the report says what was not. */
const INCOMPLETE = 1;

export const STORAGE_FLAGS = {
  database: {
    ...SERVE_FLAGS.database,
    help: "The gateway's PostgreSQL. With a password, set HOLDFAST_DATABASE instead",
  },
  "storage-pool": { ...SERVE_FLAGS["storage-pool"], help: "Where one of the gateway's pools is" },
  json: { help: "Print the report as JSON" },
} as const;

function lineOf({ kind, org, name, outcome, note }: Item): string {
  const what = org && kind !== "org" && kind !== "folder" ? `${org}/${name}` : name;
  return printable(`${outcome.padEnd(9)} ${kind} ${what}${note ? `: ${note}` : ""}`);
}

function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** `verb` starts the last line. Returns the exit status. */
export function printReport(report: Report, verb: string, json: boolean, to: "stdout" | "stderr" = "stdout"): number {
  const { createdAt, rows, images, items, warnings } = report;
  const rowCount = Object.values(rows).reduce((sum, count) => sum + count, 0);
  const count = (...outcomes: Item["outcome"][]) => items.filter(({ outcome }) => outcomes.includes(outcome));
  const volumes = count("saved", "restored", "replaced").filter(({ kind }) => kind === "volume" || kind === "folder");
  const failures = count("failed").length;
  const totals = `${counted(rowCount, "row")}, ${counted(volumes.length, "volume")} and ${counted(images, "image")}`;
  const last = `${verb} ${totals}, as of ${createdAt}.${failures > 0 ? ` ${failures} failed.` : ""}`;
  standard(to).write(`${json ? jsonText(report, 2) : [...items.map(lineOf), last].join("\n")}\n`);
  if (!json) warnings.forEach(warn);
  return failures > 0 ? INCOMPLETE : 0;
}
