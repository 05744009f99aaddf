import { expect } from "vitest";
import { uniqueSeconds } from "../support/machine.ts";
import { failureOf, listen, sh, textOf } from "../support/streams.ts";

const COUNT_RUNS = sh("echo ran >> /tmp/runs");

async function expectSpent(box) {
  for (const call of [() => box.exec(["true"]), () => box.start()]) {
    expect(await failureOf(call())).toMatchObject({ code: "spent", message: expect.stringMatching(/spent.*fresh/s) });
  }
}

async function startedAndReady(runtime, script) {
  const box = await runtime.create({ cmd: sh(script) });
  const heard = listen((await box.attach()).stdout);
  await box.start();
  await heard.until("ready");
  return { box, heard };
}

export function generationCases(it) {
  it(
    "boots a created or stopped box with no command on exec, with its files kept",
    async (runtime) => {
      const box = await runtime.create();
      await box.run(sh("echo kept > ~/note"), { check: true });
      await box.stop();
      expect(await box.info()).toMatchObject({ status: "stopped", reason: "stopped", generation: 1 });
      expect((await box.run(["cat", "note"])).stdout).toBe("kept\n");
      expect(await box.info()).toMatchObject({ status: "running", reason: null, generation: 2 });
    },
    "keptFiles",
  );

  it(
    "never runs a job for exec or for files, and reruns it on start",
    async (runtime) => {
      const job = await runtime.create({ cmd: COUNT_RUNS });
      const runs = async () => String(await job.files.read("/tmp/runs"));
      expect((await failureOf(job.exec(["true"]))).code).toBe("not_running");
      await job.files.write("/tmp/runs", "");
      expect(await job.info()).toMatchObject({ status: "created", generation: 0 });

      await job.start();
      await job.wait();
      const fresh = await runtime.get(job.id);
      expect((await failureOf(fresh.exec(["true"]))).code).toBe("not_running");
      expect(await runs()).toBe("ran\n");

      await fresh.start();
      expect((await fresh.wait()).generation).toBe(2);
      expect(await runs()).toBe("ran\nran\n");
    },
    "keptFiles",
  );

  it("lets a created or a stopped box be stopped, and changes nothing", async (runtime) => {
    const job = await runtime.create({ cmd: sh("exit 3") });
    await job.stop();
    await job.start();
    const ended = await job.wait();
    await job.stop();
    expect(await job.info()).toEqual(ended);
  });

  it("stops with TERM, and with KILL after the grace period", async (runtime) => {
    const polite = await startedAndReady(runtime, "trap 'echo bye; exit 4' TERM; echo ready; sleep 999 & wait");
    await polite.box.stop({ graceMs: 600_000 });
    await polite.heard.until("bye");
    expect(await polite.box.info()).toMatchObject({ reason: "stopped", exitCode: 4 });

    const deaf = await startedAndReady(runtime, "trap '' TERM; echo ready; sleep 999");
    await deaf.box.stop({ graceMs: 50 });
    expect(await deaf.box.info()).toMatchObject({ reason: "stopped", exitCode: 137, signal: "SIGKILL" });
  });

  it(
    "restarts, even a box that is removed when it ends",
    async (runtime) => {
      const box = await runtime.create({ autoRemove: true });
      await box.run(sh("echo kept > /tmp/note"));
      await box.restart();
      expect(await box.info()).toMatchObject({ status: "running", generation: 2 });
      expect((await box.run(["cat", "/tmp/note"])).stdout).toBe("kept\n");
      await box.stop();
      expect(await runtime.get(box.id)).toBeNull();
    },
    "keptFiles",
  );

  it("signals the main command, and kills the box", async (runtime) => {
    const { box, heard } = await startedAndReady(
      runtime,
      "trap 'echo poked' USR1; echo ready; while :; do sleep 9 & wait; done",
    );
    await box.kill("USR1");
    await heard.until("poked");
    await box.kill();
    expect(await box.info()).toMatchObject({ status: "stopped", reason: "killed", exitCode: 137 });
    expect(await textOf((await box.logs()).stdout)).toContain("poked");
  });

  it("kills a box at its timeout", async (runtime) => {
    const box = await runtime.create({ cmd: ["sleep", "999"], timeoutMs: 20 });
    await box.start();
    expect(await box.wait()).toMatchObject({ reason: "killed", timedOut: true, exitCode: 137 });
  });

  it(
    "sees a killed box as stopped, leaves no process, and spends its handle",
    async (runtime, site) => {
      const [box, seconds] = [await runtime.create(), uniqueSeconds()];
      await box.files.write("/tmp/note", "kept");
      const sleeper = await box.exec(["sleep", seconds]);
      await expect.poll(() => site.isRunning(seconds)).toBe(true);

      await site.killBox(await box.info());
      expect(await box.wait()).toMatchObject({ status: "stopped", reason: "killed", exitCode: 137 });
      expect(await site.isRunning(seconds)).toBe(false);
      expect((await sleeper.wait()).exitCode).toBe(137);
      await expectSpent(box);
      expect(String(await box.files.read("/tmp/note"))).toBe("kept");

      expect((await (await runtime.get(box.name)).run(["cat", "/tmp/note"])).stdout).toBe("kept");
      await expectSpent(box);
    },
    "killBox",
    "keptFiles",
  );

  it("spends a handle when its box stops by itself, or someone else stops it", async (runtime) => {
    const job = await runtime.create({ cmd: ["true"] });
    await job.start();
    await job.wait();
    await expectSpent(job);
    await job.stop();
    await expectSpent(job);
    await job.remove();

    const box = await runtime.create();
    await box.start();
    await (await runtime.get(box.id)).stop();
    await expectSpent(box);
  });

  it(
    "is not poisoned by a failed boot",
    async (runtime, site) => {
      const box = await runtime.create({ cmd: sh("echo really; exit 6") });
      const mend = await site.breakBoot();
      expect((await failureOf(box.attach())).code).toBe("boot_failed");
      expect(await box.info()).toMatchObject({ status: "stopped", reason: "boot_failed", exitCode: null });

      await mend();
      await box.start();
      expect(await box.wait()).toMatchObject({ reason: "exited", exitCode: 6, problem: null });
      expect(await textOf((await box.logs()).stdout)).toBe("really\n");
    },
    "breakBoot",
  );

  it("refuses to attach to a stopped box, and does not reboot it", async (runtime) => {
    for (const cmd of [COUNT_RUNS, undefined]) {
      const box = await runtime.create({ cmd });
      await box.start();
      await box.stop();
      for (const handle of [box, await runtime.get(box.id)]) {
        expect((await failureOf(handle.attach())).message).toMatch(/attach.*stopped/);
      }
      expect(await box.info()).toMatchObject({ status: "stopped", generation: 1 });
    }
  });

  it("removes a running box only by force, and frees its name", async (runtime, site) => {
    const seconds = uniqueSeconds();
    const box = await runtime.create({ name: "used", cmd: ["sleep", seconds] });
    await box.start();
    expect((await failureOf(box.remove())).code).toBe("running");
    await box.remove({ force: true });
    expect(await site.isRunning(seconds)).toBe(false);
    expect(await runtime.get("used")).toBeNull();

    const next = await runtime.create({ name: "used" });
    expect((await failureOf(box.start())).code).toBe("not_found");
    await box.remove();
    expect((await runtime.get("used")).id).toBe(next.id);
  });

  it("waits for a box that has not started, and kills nothing on an abort", async (runtime) => {
    const box = await runtime.create({ cmd: sh("read go; exit 2"), stdin: true });
    const waiting = box.wait();
    await box.start();
    expect((await failureOf(box.wait({ signal: AbortSignal.timeout(1) }))).name).toBe("TimeoutError");
    (await box.attach()).stdin.write("go\n");
    expect((await waiting).exitCode).toBe(2);
  });

  it("finds boxes by name, id, prefix and label", async (runtime) => {
    const web = await runtime.create({ name: "web", labels: { team: "a", tier: "front" } });
    await runtime.create({ name: "db", labels: { team: "a" } });
    for (const key of ["web", web.id, web.id.slice(0, 8)]) expect((await runtime.get(key)).id).toBe(web.id);
    for (const key of ["nothing", "../local/web"]) expect(await runtime.get(key)).toBeNull();
    const names = async (labels) => (await runtime.list({ labels })).map(({ name }) => name).sort();
    expect(await names({ team: "a" })).toEqual(["db", "web"]);
    expect(await names({ team: "a", tier: "front" })).toEqual(["web"]);
    expect(await names({ team: "b" })).toEqual([]);
  });
}
