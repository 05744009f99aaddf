// The soak's short form, and the checks that it rests on. Each run also plants a leak of every kind for its own audit.
import { expect, test } from "vitest";
import { isRoot, ROOT, testWith } from "../support/machine.ts";
import { POSTGRES } from "../support/postgres.ts";
import { start } from "../support/programs.ts";
import { auditMemory } from "./audit.js";
import { Life } from "./life.js";
import { newWorld } from "./load.js";
import { Pattern, Reading } from "./pattern.js";
import { randomFor } from "./random.js";
import { Report } from "./report.js";

const soakTest = testWith("unshare", "ip", ...POSTGRES);

function soak(flags, env = {}) {
  const words = `test/soak/main.js --seed 1 --skip-memory --at-once 4 --clients 2 ${flags}`.split(" ");
  return start([process.execPath, ...words], { cwd: ROOT, env }).done;
}

soakTest.each([
  ["lifecycles --lives 80 --kill-every 150", "process 1"],
  ["pool --seconds 4 --members 2 --kill-every 250 --client-lease 10", "process 1, row 1"],
])("every promise is kept by --part %s", async (flags, planted) => {
  const { stdout, stderr, status } = await soak(`--part ${flags}`);
  expect(stdout + stderr).toMatch(/\nEvery promise was kept.\n$/);
  expect(stdout).toMatch(
    new RegExp(`planted and seen +(cgroup 1, )?descriptor 1, file 1, ${isRoot ? "mount 1, " : ""}${planted}\n`),
  );
  expect(status).toBe(0);
});

soakTest("a soak that sees a promise broken names it, and fails", async () => {
  const { stdout, status } = await soak("--part lifecycles", { HOLDFAST_KEEPER: "/bin/false" });
  expect([status, stdout]).toEqual([1, expect.stringMatching(/BROKEN: .*Failed: lifecycles/s)]);
});

test("a byte that is wrong, lost or doubled is seen, unless a follower was told of its loss", () => {
  const pattern = new Pattern(randomFor(1, "pattern"), 100_000);
  const [head, tail] = [pattern.slice(0, 21), pattern.slice(21)];
  const reading =
    (isPaced, ...pieces) =>
    () => {
      const reader = new Reading(pattern, { isPaced });
      for (const piece of pieces) typeof piece === "number" ? reader.skip(piece) : reader.take(piece);
      reader.finish();
    };
  expect(reading(true, head, tail)).not.toThrow();
  expect(reading(false, 21, tail)).not.toThrow();
  expect(reading(true, 21, tail)).toThrow("a paced reader missed 21");
  expect(reading(false, 5, tail)).toThrow("wrong bytes");
  expect(reading(true, head, head, tail)).toThrow("wrong bytes");
  expect(reading(true, head, Buffer.from(tail).fill("x", 500, 501))).toThrow("wrong bytes");
  expect(reading(true, head, tail.subarray(0, -1))).toThrow("with no gap");
});

test("a write or an exit code that has changed is seen, and only a kill excuses a failure", async () => {
  const answers = { create: "id", files: Buffer.from("other bytes"), box: { exitCode: 137 } };
  const client = { call: async (action) => answers[action] };
  const world = newWorld({ report: new Report(), clients: { pick: () => client } });
  const life = new Life(world, "life", randomFor(1, "life"));
  await life.create({});
  await life.write();
  await expect(life.checkWrites()).rejects.toThrow("has other bytes");
  const spent = Object.assign(new Error("spent"), { code: "spent" });
  life.ending = { task: life.task(100), wasTold: false };
  await expect(life.checkEnding()).rejects.toThrow("137 in place of");
  expect(() => life.excuse(spent)).toThrow(spent);

  world.harmed.set("id", 1);
  await life.checkEnding();
  life.excuse(spent);
  life.ending.wasTold = true;
  await expect(life.checkEnding()).rejects.toThrow("and is now 137");
});

test("memory that grows past the bound is seen", () => {
  const [report, at] = [new Report(), (mebibytes) => ({ live: mebibytes * 2 ** 20, rss: 0 })];
  auditMemory(report, "flat", at(10), at(11));
  expect(report.isClean).toBe(true);
  auditMemory(report, "rising", at(10), at(15));
  expect(`${report}`).toContain("BROKEN: memory is flat (1)\n  rising");
});
