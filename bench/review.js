// A review of a large folder, set against the same review of a small one.
import assert from "node:assert";
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { compare } from "./measure.js";

const FILES_A_FOLDER = 100;
const [LARGE, SMALL] = [100_000, 100];
const CHANGED = 10;
// One file that git ignores too, since only that makes a diff read git's index.
const EDIT = `for n in $(seq ${CHANGED}); do echo $RANDOM >> 0/$n; done; echo > run.log`;

function projectOf(parent, count, inGit) {
  const top = join(parent, `${count}-files${inGit ? "-in-git" : ""}`);
  if (fs.existsSync(top)) return top;
  for (let index = 0; index < count; index++) {
    const folder = join(top, String(Math.floor(index / FILES_A_FOLDER)));
    if (index % FILES_A_FOLDER === 0) fs.mkdirSync(folder, { recursive: true });
    fs.writeFileSync(join(folder, String(index % FILES_A_FOLDER)), "a line\n");
  }
  if (inGit) execFileSync("sh", ["-ec", "git init -q; echo '*.log' > .gitignore; git add -A"], { cwd: top });
  return top;
}

/** Times what `prepare` gives for a box on each of the two projects, once both are listed. */
async function onBothSizes(runtime, parent, inGit, prepare) {
  const [boxes, sides] = [[], []];
  try {
    for (const count of [LARGE, SMALL]) {
      const mounts = [{ source: projectOf(parent, count, inGit), target: "/work", mode: "review" }];
      const box = await runtime.create({ mounts, cwd: "/work" });
      boxes.push(box);
      await box.start();
      await box.apply();
      sides.push(await prepare(box));
    }
    return await compare({ rounds: 40, ours: sides[0], peer: sides[1] });
  } finally {
    for (const box of boxes) await box.remove({ force: true });
  }
}

function edit(box) {
  return box.run(["bash", "-ec", EDIT], { check: true });
}

async function diffing(box) {
  await edit(box);
  return async () => assert((await box.diff()).changes.length >= CHANGED);
}

function applying(box) {
  return async () => {
    await edit(box);
    assert((await box.apply()).changes.length >= CHANGED);
  };
}

/** Cases like SPEED_CASES. They keep their projects in `folder`. */
export function reviewCases(folder) {
  const caseOf = (key, verb, inGit, prepare) => ({
    key,
    work: `${verb} ${CHANGED} of 100,000 files${inGit ? " in git" : ""}`,
    peer: `of ${SMALL} files`,
    atMost: 2,
    measure: (runtime) => onBothSizes(runtime, folder, inGit, prepare),
  });
  return [
    caseOf("diff", "diff", false, diffing),
    caseOf("diff-git", "diff", true, diffing),
    caseOf("apply", "edit and apply", false, applying),
  ];
}
