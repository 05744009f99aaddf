import { expect } from "vitest";
import { failureOf, listen, sh, textOf, untilFile } from "../support/streams.ts";

const PAUSED = { code: "not_running", message: expect.stringMatching(/is paused\. Resume it/) };
const POLITE = sh("trap 'exit 3' TERM; echo up; while :; do sleep 0.01; done");
// It reads its own clock. `ulimit -t` goes by samples, and on a busy machine ends a process well before its time.
const BURN_A_SECOND =
  "(until read -r stat </proc/self/stat; set -- $stat; shift 13; [ $(($1 + $2)) -ge 100 ]; do :; done)";

async function pausedBox(runtime, options = {}) {
  const box = await runtime.create({ cmd: POLITE, ...options });
  await box.start();
  await listen((await box.logs({ follow: true })).stdout).until("up");
  await box.pause();
  return box;
}

export function pauseCases(it) {
  it("a pause shows to every client, outlives the one that asked, and spends no handle", async (runtime, site) => {
    const box = await runtime.create();
    await box.start();
    const other = await site.open();
    await (await other.get(box.id)).pause();
    await other.close();
    expect(await runtime.list()).toMatchObject([{ status: "paused", reason: null, generation: 1 }]);
    await box.pause();
    for (const handle of [box, await runtime.get(box.id)]) {
      for (const call of [() => handle.run(["true"]), () => handle.start(), () => handle.dial(80)]) {
        expect(await failureOf(call())).toMatchObject(PAUSED);
      }
    }
    await box.resume();
    await box.resume();
    expect(await box.run(["true"])).toMatchObject({ exitCode: 0 });
    expect(await box.info()).toMatchObject({ status: "running", generation: 1 });
  });

  it("a paused box gives its logs, processes and files, and can be attached to", async (runtime) => {
    const box = await pausedBox(runtime, { cmd: sh(`echo up; ${untilFile("/tmp/go")}; cat /tmp/go`) });
    expect(await textOf((await box.logs()).stdout)).toBe("up\n");
    expect(await box.processes()).toMatchObject([{ id: "main" }]);
    const main = await box.attach();
    await box.files.write("/tmp/go", "on");
    expect(String(await box.files.read("/tmp/go"))).toBe("on");
    expect((await box.info()).status).toBe("paused");
    await box.resume();
    expect(await textOf(main.stdout)).toBe("up\non");
  });

  it("a paused box stops gracefully, restarts running, and is removed only by force", async (runtime) => {
    const box = await pausedBox(runtime);
    await box.stop();
    expect(await box.info()).toMatchObject({ status: "stopped", reason: "stopped", exitCode: 3 });
    await box.start();
    await box.pause();
    await box.restart();
    expect(await box.info()).toMatchObject({ status: "running", generation: 3 });
    await box.pause();
    expect(await failureOf(box.remove())).toMatchObject({ code: "running", message: expect.stringMatching("paused") });
    await box.remove({ force: true });
    expect(await runtime.list()).toEqual([]);
  });

  it("a paused box can be killed, and ends gracefully with its runtime", async (runtime, site) => {
    const killed = await pausedBox(runtime);
    await killed.kill();
    expect(await killed.wait()).toMatchObject({ reason: "killed", exitCode: 137 });
    const owner = await site.open();
    const { id } = await pausedBox(owner);
    await owner.close();
    expect(await (await runtime.get(id)).info()).toMatchObject({ reason: "stopped", exitCode: 3 });
  });

  it("timeouts go on counting in a paused box", async (runtime) => {
    const box = await runtime.create({ cmd: ["sleep", "999"], timeoutMs: 2000 });
    await box.start();
    const process = await box.exec(["sleep", "999"], { timeoutMs: 300 });
    await box.pause();
    expect(await process.wait()).toMatchObject({ timedOut: true });
    expect(await box.wait()).toMatchObject({ status: "stopped", timedOut: true });
  });

  it("only a box that is up can be paused, resumed or measured", async (runtime) => {
    const box = await runtime.create({ cmd: ["true"] });
    const refuses = async (why) => {
      for (const verb of ["pause", "resume", "stats"]) {
        expect(await failureOf(box[verb]())).toMatchObject({
          code: "not_running",
          message: expect.stringMatching(why),
        });
      }
    };
    await refuses("not running yet");
    await box.start();
    await box.wait();
    await refuses("stopped");
  });

  it("stats count processes, and the time of those that have ended", async (runtime) => {
    const box = await runtime.create();
    await box.start();
    expect(await box.stats()).toEqual({ memoryBytes: 0, cpuMs: 0, pids: 0 });
    const parent = await box.exec(sh(`${BURN_A_SECOND}; echo burnt; exec sleep 999`));
    await listen(parent.stdout).until("burnt");
    await box.pause();
    const during = await box.stats();
    expect(during.pids).toBe(1);
    expect(during.memoryBytes).toBeGreaterThan(0);
    expect(during.cpuMs).toBeGreaterThanOrEqual(1000);
    await parent.kill("SIGKILL").then(() => parent.wait());
    const after = await box.stats();
    expect(after.pids).toBe(0);
    expect(after.cpuMs).toBeGreaterThanOrEqual(during.cpuMs);
    expect(after.cpuMs).toBeLessThan(1.5 * during.cpuMs);
  });
}
