import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";

test.each(fs.readdirSync(join(ROOT, "examples")))("examples/%s runs, and prints what it says", async (name) => {
  const path = join(ROOT, "examples", name);
  const promised = [...fs.readFileSync(path, "utf8").matchAll(/\/\/ → (.*)/g)].map(([, line]) => `${line}\n`);
  const { stdout, stderr, status } = await openCli().shell(`node "${path}"`);
  expect({ stdout, stderr, status }).toEqual({ stdout: promised.join(""), stderr: "", status: 0 });
});
