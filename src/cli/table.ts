// Lists, as people read them.
import { roughDuration } from "../support/durations.ts";
import { printable } from "../support/text.ts";
import { printLine } from "./report.ts";

const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
] as const;

export function age(time: string): string {
  const seconds = Math.max(0, (Date.now() - Date.parse(time)) / 1000);
  const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? ["s", 1];
  return `${Math.floor(seconds / size)}${unit} ago`;
}

export function timeLeft(time: string): string {
  const ms = Date.parse(time) - Date.now();
  return ms > 0 ? `in ${roughDuration(ms)}` : "expired";
}

/** A name and a value on each line. */
export function printFacts([first = ["", ""], ...others]: [string, string][]): void {
  printTable(first, others);
}

export function printTable(heading: string[], body: string[][]): void {
  const rows = [heading, ...body].map((row) => row.map(printable));
  const widths = heading.map((_, column) => rows.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0));
  const line = (row: string[]) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join("  ");
  printLine(rows.map((row) => line(row).trimEnd()).join("\n"));
}
