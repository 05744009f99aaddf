// The targets of `npm run fuzz`, without clang: each seed, and the same mutations of it every time.
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Reply } from "../../src/keeper/protocol.ts";
import { isInstalled, tempFolder } from "../support/machine.ts";
import { start } from "../support/programs.ts";
import { buildTargets } from "./build.js";
import { TARGETS, writeSeeds } from "./seeds.js";

describe.skipIf(!isInstalled("cc"))("under sanitizers", () => {
  const folder = tempFolder("", afterAll);
  let program: string;
  beforeAll(() => {
    program = buildTargets(folder, "cc");
  }, 300_000);

  function replay(target: string, rounds: number) {
    const seeds = writeSeeds(target, join(folder, target));
    return start([program, String(rounds), ...seeds], { env: { HOLDFAST_FUZZ_TARGET: target } }).done;
  }

  test("the seeds draw every kind of reply from the keeper", async () => {
    const { stdout } = await replay("frames", 0);
    expect(stdout.trim().split("\n").map(Number)).toEqual(Object.values(Reply));
  });

  test.each(TARGETS)("%s withstands its seeds, and mutations of them", async (target) => {
    const { status, stderr } = await replay(target, 100);
    expect(status, stderr).toBe(0);
  });
});
