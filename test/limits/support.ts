import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect } from "vitest";
import { openRuntime, parentOf, processesWith, tempFolder, tempHome, uniqueSeconds } from "../support/machine.ts";
import { listen } from "../support/streams.ts";

let built: string | undefined;
afterAll(() => built && fs.rmSync(built, { recursive: true }));

export function busyProgram() {
  if (!built) {
    built = fs.mkdtempSync(join(tmpdir(), "holdfast-"));
    execFileSync("cc", ["-w", "-pthread", "-o", join(built, "busy"), join(import.meta.dirname, "busy.c")]);
  }
  return join(built, "busy");
}

/** A running box that has busy.c as /busy, and a folder of the host's as /out. */
export async function busyBox(options = {}) {
  const [home, out] = [tempHome(), tempFolder()];
  const runtime = await openRuntime(home);
  const mounts = [
    { source: busyProgram(), target: "/busy", mode: "ro" },
    { source: out, target: "/out" },
  ];
  const box = await runtime.create({ ...options, mounts });
  await box.start();
  const beats = () => fs.statSync(join(out, "beats"), { throwIfNoEntry: false })?.size ?? 0;
  return {
    home,
    out,
    runtime,
    box,
    beats,
    beatsOn: () => expect.poll(beats).toBeGreaterThan(beats()),
    /** Shows that it stands still, for as long as it takes a neighbour to start and work. */
    async staysStill() {
      const before = beats();
      await runtime.run(["sleep", "0.02"], { check: true });
      expect(beats()).toBe(before);
    },
    async ready(...words) {
      const process = await box.exec(["/busy", ...words]);
      await listen(process.stdout).until("ready");
      return process;
    },
    /** The host's ids of a stopped process, and of its tracer. A box could have that killed by a timer. */
    async chain() {
      const word = uniqueSeconds();
      await this.ready("chain", "/out/beats", word);
      const pids = processesWith(word);
      const traced = pids.find((pid) => pids.includes(parentOf(parentOf(pid))));
      return { traced, tracer: parentOf(traced) };
    },
  };
}
