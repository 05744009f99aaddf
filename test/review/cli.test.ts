import { expect } from "vitest";
import { testWith } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";
import { openTerminal } from "../support/terminal.ts";
import { COMMIT_ALL, openReview, realFolder, sh } from "./rig.ts";

const test = testWith("git");

test("a job's changes are shown, refused where they clash, and applied", async () => {
  const cli = openCli();
  const cwd = realFolder({ ".gitignore": "*.log\n", a: "1\n2\n", b: "moved\n" }, COMMIT_ALL);
  const work = "echo 3 > a; mv b c; printf '\\351\\n' > latin; printf '\\0' > zero; mkdir hollow; : > x.log";
  await cli.with({ cwd }, "run --review --name r -- sh -c", [work]);

  expect(await cli("diff r --stat")).toEqual({
    status: 0,
    stdout: [
      " a       | 3 +--",
      " b => c  | 0",
      " hollow/ | new folder",
      " latin   | 1 +",
      " zero    | binary, 0 B -> 1 B",
      " 5 files changed, 2 insertions(+), 2 deletions(-)\n",
    ].join("\n"),
    stderr: '[holdfast] skipped 1 ignored path: "x.log"\n',
  });
  const piped = await cli.shell("holdfast diff r latin | git apply && od -An -tx1 latin", { cwd });
  expect(piped.stdout).toBe(" e9 0a\n");
  expect(await cli.shell("holdfast diff r > /dev/full")).toMatchObject({ status: 125 });

  sh(cwd, "echo mine > a");
  expect((await cli("diff r")).stderr).toMatch(/folders: "hollow"\n.*\n.*apply would refuse: "a"\n$/);
  expect(await cli("apply r")).toMatchObject({ status: 125, stderr: expect.stringContaining('\n  "a" was edited\n') });
  const { id } = await cli.json("diff r b c --json");
  expect((await cli("apply r b c --reviewed", id)).stdout).toMatch(/^ b => c \| 0\n/);
  expect((await cli("apply r c")).stderr).toBe("[holdfast] there is nothing to apply\n");
});

test("on a terminal a patch has colour, and a file cannot hide its lines", async () => {
  const review = await openReview({});
  await review.inBox("printf 'evil\\r\\033[2Kfine\\n' > $'a\\033[2J'; printf '\\0' > zero");
  const terminal = await openTerminal(review.home);
  await terminal.enter("holdfast diff r --stat; holdfast diff r", /^Binary file: .*\nhost>$/m);
  const lines = terminal.text().split("\n");
  expect(lines).toEqual(expect.arrayContaining([" a\\u001b[2J | 1 +", '+++ "b/a\\033[2J"', "+evil^M\\u001b[2Kfine"]));
  const added = terminal.screen.buffer.active.getLine(lines.indexOf("+evil^M\\u001b[2Kfine"));
  expect(added.getCell(0).getFgColor()).toBe(2);
});
