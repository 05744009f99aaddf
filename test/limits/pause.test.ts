// Pausing boxes whose processes would rather run.
import * as fs from "node:fs";
import { expect } from "vitest";
import { processesWith, testWith, uniqueSeconds } from "../support/machine.ts";
import { listen, sh } from "../support/streams.ts";
import { busyBox } from "./support.ts";

const test = testWith("cc");
const MODES = ["hops", "threads", "brief-threads", "execs", "vfork", "timer", "continues", "traces", "traced-by-init"];

for (const mode of MODES) {
  test(`nothing runs in a paused box, and all goes on afterwards: ${mode}`, async () => {
    const { box, beatsOn, staysStill } = await busyBox();
    await box.exec(["/busy", mode, "/out/beats"]);
    for (let round = 0; round < 5; round++) {
      await beatsOn();
      await box.pause();
      await staysStill();
      await box.resume();
    }
    await beatsOn();
  });
}

test("a shell does not take its job for stopped", async () => {
  const { box, beatsOn } = await busyBox();
  const shell = await box.exec(["bash", "--norc"], { tty: true });
  const screen = listen(shell.stdout);
  for (const mode of ["threads", "traces"]) {
    shell.stdin.write(`/busy ${mode} /out/beats; echo "${mode} $?"\n`);
    await beatsOn();
    await box.pause();
    await box.resume();
    await beatsOn();
    expect(screen.text).not.toMatch(/Stopped/);
    await box.run(["sh", "-c", "kill -9 $(grep -lx busy /proc/*/comm | cut -d/ -f3)"]);
    await screen.until(`${mode} 137`);
  }
});

test("what was stopped before a pause stays stopped after it", async () => {
  const { box } = await busyBox();
  const seconds = uniqueSeconds();
  const sleeper = await box.exec(["sleep", seconds]);
  await expect.poll(() => processesWith(seconds)).toHaveLength(1);
  const state = () => /^State:\s+(.)/m.exec(fs.readFileSync(`/proc/${processesWith(seconds)[0]}/status`, "utf8"))[1];
  await sleeper.kill("SIGSTOP");
  await expect.poll(state).toBe("T");
  await box.pause();
  await box.resume();
  await expect.poll(state).toBe("T");
  await sleeper.kill("SIGCONT");
  await expect.poll(state).toBe("S");
});

test("a signal that is sent to a paused process is taken when it goes on", async () => {
  const { box, beatsOn, staysStill } = await busyBox();
  const process = await box.exec(sh("trap 'exit 7' USR1; while :; do echo >> /out/beats; sleep 0.01; done"));
  await beatsOn();
  await box.pause();
  await process.kill("SIGUSR1");
  await process.kill("SIGCONT");
  await staysStill();
  await box.resume();
  expect(await process.wait()).toMatchObject({ exitCode: 7 });
});

test("the keeper of a paused box sleeps", async () => {
  const { box, runtime, beatsOn } = await busyBox();
  await box.exec(["/busy", "timer", "/out/beats"]);
  await beatsOn();
  await box.pause();
  const { pid } = await box.info();
  const status = () => fs.readFileSync(`/proc/${pid}/status`, "utf8");
  await expect.poll(status).toMatch(/^State:\s+S/m);
  const wakings = () => /^voluntary_ctxt_switches:.*/m.exec(status())[0];
  const before = wakings();
  await runtime.run(["sleep", "0.2"]);
  expect(wakings()).toBe(before);
});

test("a process that gets free of a tracer in a paused box is stopped again", async () => {
  const rig = await busyBox();
  const { traced, tracer } = await rig.chain();
  await rig.box.pause();
  process.kill(tracer, "SIGKILL");
  const heldByKeeper = new RegExp(`^State:\\s+t.*^TracerPid:\\s+${(await rig.box.info()).pid}$`, "ms");
  await expect.poll(() => fs.readFileSync(`/proc/${traced}/status`, "utf8")).toMatch(heldByKeeper);
  await rig.staysStill();
  await rig.box.resume();
  await rig.beatsOn();
});
