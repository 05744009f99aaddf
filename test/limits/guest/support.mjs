// What the guest's scripts share.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

export const HOG = ["dd", "if=/dev/zero", "of=/dev/null", "bs=100M", "count=1"];

export const read = (path) => readFileSync(path, "utf8").trim();

export async function until(condition) {
  for (const giveUpAt = Date.now() + 60_000; !(await condition()); await sleep(20)) {
    assert.ok(Date.now() < giveUpAt, `never: ${condition}`);
  }
}

/** Prints a line for the case, and then why, if it failed. Resolves to whether it passed. */
export async function report(who, name, run) {
  try {
    await run();
    console.log(`${who}: ${name} ok`);
    return true;
  } catch (error) {
    console.log(`${who}: ${name} failed\n${error.stack}`);
    return false;
  }
}
