import type { BoxInfo } from "../../api/types.ts";
import { printable, shellWord } from "../../support/text.ts";
import { LABEL_FILTER, listLabelled, withRuntime } from "../boxes.ts";
import { defineCommand } from "../command.ts";
import { printJson, printLine } from "../report.ts";

const COMMAND_CHARACTERS = 48;
const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
] as const;

function age(time: string): string {
  const seconds = Math.max(0, (Date.now() - Date.parse(time)) / 1000);
  const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? ["s", 1];
  return `${Math.floor(seconds / size)}${unit} ago`;
}

function condition({ status, reason, exitCode, timedOut }: BoxInfo): string {
  if (status !== "stopped" || reason === "stopped") return status;
  return `stopped (${timedOut ? "timed out" : reason === "exited" ? `exited ${exitCode}` : reason})`;
}

function commandLine(cmd: string[]): string {
  const characters = [
    ...printable(
      cmd
        .map(shellWord)
        .join(" ")
        .slice(0, 4 * COMMAND_CHARACTERS),
    ),
  ];
  return characters.slice(0, COMMAND_CHARACTERS).join("") + (characters.length > COMMAND_CHARACTERS ? "…" : "");
}

function table(boxes: BoxInfo[]): string {
  const heading = ["ID", "NAME", "STATUS", "CREATED", "COMMAND"];
  const rows = [
    heading,
    ...boxes.map((box) => [box.id, box.name, condition(box), age(box.createdAt), commandLine(box.cmd)]),
  ];
  const widths = heading.map((_, column) => rows.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0));
  const line = (row: string[]) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join("  ");
  return rows.map((row) => line(row).trimEnd()).join("\n");
}

export default defineCommand({
  summary: "List boxes, running or not (also: ps)",
  usage: "",
  flags: {
    ...LABEL_FILTER,
    quiet: { short: "q", help: "Print only their ids" },
    json: { help: "Print them as JSON" },
    all: { short: "a", help: "Changes nothing: stopped boxes are always listed" },
  },
  operands: [0, 0],
  async run({ flags }) {
    const boxes = await withRuntime((runtime) => listLabelled(runtime, flags.label));
    if (flags.json) printJson(boxes);
    else if (flags.quiet) for (const { id } of boxes) printLine(id);
    else printLine(table(boxes));
    return 0;
  },
});
