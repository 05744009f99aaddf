import * as fs from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { openRuntime, tempHome, testWith } from "../support/machine.ts";
import { start } from "../support/programs.ts";

testWith("prlimit")(
  "a runtime that is short of descriptors says so, misjudges no box, and leaves nothing",
  async () => {
    const home = tempHome();
    const runtime = await openRuntime(home);
    const box = await runtime.create({ name: "up", detach: true });
    await box.start();
    const command = ["prlimit", "--nofile=128", process.execPath, join(import.meta.dirname, "starved.js")];
    const { stdout, stderr } = await start(command, { env: { HOLDFAST_HOME: home } }).done;
    expect(stderr).toBe("");
    const outcomes = Object.values(JSON.parse(stdout));
    expect(outcomes.map(({ result }) => result)).toEqual(["running", "exec\n", "run\n", "saved:latest", "data"]);
    const failures = outcomes.flatMap(({ failures }) => failures);
    expect(failures.length).toBeGreaterThan(outcomes.length);
    expect(failures.filter((text) => !/^HoldfastError: .*too many open files.*`ulimit -n`/.test(text))).toEqual([]);
    expect(await runtime.list()).toMatchObject([{ name: "up", status: "running" }]);
    expect(fs.readdirSync(join(home, "boxes"))).toEqual([box.id]);
  },
);
