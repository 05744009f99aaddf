// Holds the promise that a program written against one release works with every later one. The lists beside this file
// only grow: `HOLDFAST_TEST_RECORD=1 npm test -- test/surface` adds what is new, and never takes anything away. Edit an
// entry by hand only where every old use still works, as when a type is widened.
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commandLine, library, routes } from "./current.ts";

/** A heading is a line of its own. Its entries follow, indented, with `separator` between them. */
function read(path, separator) {
  const sections = fs.readFileSync(path, "utf8").matchAll(/^(\S.*)((?:\n {2}.*)*)/gm);
  return [...sections].map(([, heading, rest]) => [heading, rest.trim().split(separator).filter(Boolean)]);
}

function write(path, separator, rows) {
  const merged = new Map();
  for (const [heading, entries] of rows)
    merged.set(heading, [...new Set([...(merged.get(heading) ?? []), ...entries])]);
  const sections = [...merged].map(([heading, entries]) => `${heading}\n  ${entries.join(separator)}`.trimEnd());
  fs.writeFileSync(path, `${sections.join("\n")}\n`);
}

function missingFrom(rows, others) {
  const facts = (list) =>
    list.flatMap(([heading, entries]) => [heading, ...entries.map((each) => `${heading}: ${each}`)]);
  const known = new Set(facts(rows));
  return facts(others).filter((fact) => !known.has(fact));
}

test.each([
  ["library.txt", library, "\n  "],
  ["command-line.txt", commandLine, " "],
  ["routes.txt", routes, " "],
])("all that %s lists is still there, and nothing else is public", async (name, list, separator) => {
  const [path, current] = [join(import.meta.dirname, name), await list()];
  if (process.env.HOLDFAST_TEST_RECORD) write(path, separator, [...read(path, separator), ...current]);
  const held = read(path, separator);
  expect(missingFrom(current, held), "These have gone, which breaks programs that use them").toEqual([]);
  expect(missingFrom(held, current), "These are new. Record them, if they are meant to stay for good").toEqual([]);
});
