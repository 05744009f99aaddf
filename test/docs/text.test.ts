// What can be checked of the docs without running them.
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { ROOT } from "../support/machine.ts";
import { anchorsIn, codeIn, linksIn, PAGES, readPage } from "./markdown.ts";
import { commandsOf, isShell } from "./shell.ts";
import { flawsOf, isGroup, unknownFlagsIn } from "./syntax.ts";

/** Of other programs, and of this project's scripts. */
const OTHER_FLAGS = [
  ...[
    "--as-user",
    "--long",
    "--sanitized",
    "--max-old-space-size",
    "--unshare-all",
    "--directory",
    "--no-sandbox",
    "--kill-who",
  ],
  ...["--dangerously-skip-permissions", "--dangerously-bypass-approvals-and-sandbox"],
  ...[
    "--part",
    "--seed",
    "--seconds",
    "--lives",
    "--at-once",
    "--clients",
    "--members",
    "--kill-every",
    "--skip-memory",
  ],
];

function leadsSomewhere(page, link) {
  const [path, anchor] = link.split("#");
  const target = path ? join(dirname(page), path) : page;
  return fs.existsSync(join(ROOT, target)) && (!anchor || anchorsIn(readPage(target).prose).includes(anchor));
}

/** Tables and prose often leave the program's name out. Only a group's name shows for certain what is meant. */
const inFull = (code) => (isGroup(code.split(" ")[0]) ? `holdfast ${code}` : code);

describe.each(PAGES)("%s", (page) => {
  const { blocks, prose } = readPage(page);

  test("its links lead to files and headings that exist", () => {
    expect(linksIn(prose).filter((link) => !leadsSomewhere(page, link))).toEqual([]);
  });

  test("the commands and flags that it names exist", () => {
    const marked = blocks.filter(isShell).flatMap((block) => commandsOf(block).filter(({ mark }) => mark));
    const code = codeIn(prose);
    expect([...marked.map(({ text }) => text), ...code.map(inFull)].flatMap(flawsOf)).toEqual([]);
    expect(code.flatMap(unknownFlagsIn).filter((flag) => !OTHER_FLAGS.includes(flag))).toEqual([]);
  });

  test("what it says runs a block exists", () => {
    const runners = blocks.flatMap(({ marks }) => marks).filter(({ kind }) => kind === "run by");
    expect(runners.filter(({ reason }) => !fs.existsSync(join(ROOT, reason)))).toEqual([]);
  });
});

test.each([
  ["holdfast walk", 'no command "walk"'],
  ["holdfast volume burn NAME", 'no command "volume burn"'],
  ["holdfast logs [--loud] BOX", 'no flag "--loud"'],
  ['id="$(A=b holdfast term new --hots gpu)"', 'no flag "--hots"'],
  ["sudo cat token | holdfast login --force", 'no flag "--force"'],
  ["holdfast-agent --model M exec \\\n --fast PROMPT", 'no flag "--fast"'],
  ["npm start -- run --there -- ls", 'no flag "--there"'],
  ["npm run dance", 'no script "dance"'],
  ["helm install holdfast deploy/none", "deploy/none"],
])("%j would be caught", (command, flaw) => {
  expect(flawsOf(command)).toEqual([expect.stringContaining(flaw)]);
});

test("so would a flag that is of no command, or of another", () => {
  expect(["--loud", "ls [--image NAME]", "create --size 1g"].flatMap(unknownFlagsIn)).toEqual(["--loud", "--image"]);
});

test("a link to a missing file or heading would be caught", () => {
  const links = linksIn("[a](docs/cli.md#exit-status), [b\nc](docs/cli.md#none), ![d](none.png), [e](https://a.test)");
  expect(links.map((link) => leadsSomewhere("README.md", link))).toEqual([true, false, false]);
});
