import { once } from "node:events";
import { expect } from "vitest";
import { uniqueSeconds } from "../support/machine.ts";
import { failureOf, listen, sh, textOf } from "../support/streams.ts";

const STAY = "console.log('ready'); process.stdin.resume();";

/** Runs the same code in several processes, released together. */
async function race(site, count, setUp, code) {
  const clients = Array.from({ length: count }, () =>
    site.client(`${setUp}; console.error("set"); for await (const _ of process.stdin); ${code}`),
  );
  await Promise.all(clients.map(({ stderr }) => stderr.until("set")));
  for (const { child } of clients) child.stdin.end();
  return (await Promise.all(clients.map(({ done }) => done))).map(({ stdout }) => stdout.trim());
}

export function ownershipCases(it) {
  it("lets a detached box outlive its runtime, and another process follow it to its end", async (runtime, site) => {
    const options = { name: "long", detach: true, stdin: true, cmd: sh("echo begun; read go; echo over; exit 9") };
    const owner = site.client(
      `await (await runtime.create(${JSON.stringify(options)})).start(); await runtime.close();`,
    );
    expect(await owner.done).toMatchObject({ status: 0, stderr: "" });

    const box = await runtime.get("long");
    expect((await box.info()).status).toBe("running");
    const main = await box.attach();
    main.stdin.write("go\n");
    expect(await textOf(main.stdout)).toBe("begun\nover\n");
    expect(await box.wait()).toMatchObject({ reason: "exited", exitCode: 9 });
  });

  it("keeps the code and the last output of an end that nobody watched", async (runtime, site) => {
    const seconds = uniqueSeconds();
    const options = { name: "alone", detach: true, cmd: [...sh("sleep 0.3; echo last words; exit 9"), seconds] };
    await site.client(`await (await runtime.create(${JSON.stringify(options)})).start();`).done;
    await expect.poll(() => site.isRunning(seconds)).toBe(false);

    const box = await runtime.get("alone");
    await expect.poll(() => box.info()).toMatchObject({ status: "stopped", reason: "exited", exitCode: 9 });
    expect(await textOf((await box.logs()).stdout)).toBe("last words\n");
  });

  it(
    "ends a box with its killed owner unless it is detached, and sweeps only autoRemove boxes",
    async (runtime, site) => {
      const [owned, detached] = [uniqueSeconds(), uniqueSeconds()];
      const boxes = [
        { name: "kept", cmd: ["sleep", owned] },
        { name: "swept", cmd: ["sleep", owned], autoRemove: true },
        { name: "detached", cmd: ["sleep", detached], detach: true, autoRemove: true },
      ];
      const owner = site.client(
        `for (const o of ${JSON.stringify(boxes)}) await (await runtime.create(o)).start(); ${STAY}`,
      );
      await owner.stdout.until("ready");
      await expect.poll(() => site.isRunning(owned)).toBe(true);

      await site.killOwner(owner);
      await expect.poll(() => site.isRunning(owned)).toBe(false);
      const statuses = async () => Object.fromEntries((await runtime.list()).map(({ name, status }) => [name, status]));
      await expect.poll(statuses).toEqual({ kept: "stopped", detached: "running" });
      expect(await site.isRunning(detached)).toBe(true);
    },
    "killOwner",
  );

  it("stops its own boxes on close or disposal, and never a detached one or another's", async (runtime, site) => {
    const other = await site.open();
    const started = async (options) => {
      const box = await other.create(options);
      await box.start();
      return box;
    };
    const [disposed, detached] = [
      await started({ name: "disposed" }),
      await started({ name: "detached", detach: true }),
    ];
    await started({ name: "closed" });
    await other.create({ name: "unused", autoRemove: true });
    const statuses = async () => Object.fromEntries((await runtime.list()).map(({ name, status }) => [name, status]));

    for (const box of [disposed, detached, await runtime.get("closed")]) await box[Symbol.asyncDispose]();
    expect(await statuses()).toEqual({
      disposed: "stopped",
      detached: "running",
      closed: "running",
      unused: "created",
    });
    await other[Symbol.asyncDispose]();
    expect(await statuses()).toEqual({ disposed: "stopped", detached: "running", closed: "stopped" });
    expect((await failureOf(detached.info())).code).toBe("closed");
  });

  it("reports the end of an autoRemove box that is already gone", async (runtime) => {
    const box = await runtime.create({ cmd: sh("exit 8"), autoRemove: true });
    await box.start();
    await expect.poll(() => runtime.get(box.id)).toBeNull();
    expect((await box.wait()).exitCode).toBe(8);
  });

  it("reports the end of an autoRemove box that another client swept away", async (runtime, site) => {
    const owner = site.client(`
      import { readSync, writeSync } from "node:fs";
      const box = await runtime.create({ cmd: ["sh", "-c", "exit 8"], autoRemove: true });
      await box.start();
      writeSync(1, "started ");
      readSync(0, Buffer.alloc(1));
      console.log((await box.wait()).exitCode);
    `);
    await owner.stdout.until("started");
    await expect.poll(() => runtime.list()).toEqual([]);
    owner.child.stdin.end("x");
    expect(await owner.done).toEqual({ status: 0, stdout: "started 8\n", stderr: "" });
  });

  it("lets any client attach to an exec by its id, after the one that started it has gone", async (runtime, site) => {
    const starter = site.client(`
      const box = await runtime.create({ name: "shared", detach: true });
      const proc = await box.exec(["sh", "-c", "echo before; read word; echo $word; exit 4"], { stdin: true });
      console.log(proc.id);
      process.exit();
    `);
    const id = (await starter.done).stdout.trim();
    const box = await runtime.get("shared");
    expect(await box.processes()).toMatchObject([{ id, tty: false, cmd: expect.arrayContaining(["sh"]) }]);

    const process = await box.attach(id);
    const heard = listen(process.stdout);
    process.stdin.write("after\n");
    expect((await process.wait()).exitCode).toBe(4);
    await heard.until("before\nafter\n");
    expect((await failureOf(box.attach("unheard-of"))).code).toBe("not_found");
  });

  it("gives one box, and clear errors, to several creates of one name", async (runtime, site) => {
    const create = `await runtime.create({ name: "one" }).then(() => console.log("made"), (e) => console.log(e.message));`;
    const outcomes = await race(site, 4, "", create);
    expect(outcomes.filter((outcome) => outcome === "made")).toHaveLength(1);
    expect(outcomes.filter((outcome) => outcome.includes('"one" already exists'))).toHaveLength(3);
    expect(await runtime.list()).toHaveLength(1);
  });

  it("boots once for several starts", async (runtime, site) => {
    const box = await runtime.create({ name: "once", detach: true, cmd: sh("echo ran >> /tmp/runs; sleep 999") });
    const outcomes = await race(
      site,
      4,
      `const box = await runtime.get("once")`,
      `await box.start(); console.log("up");`,
    );
    expect(outcomes).toEqual(["up", "up", "up", "up"]);
    await expect.poll(async () => (await box.run(["cat", "/tmp/runs"])).stdout).toBe("ran\n");
    expect((await box.info()).generation).toBe(1);
  });

  it(
    "runs a quick job once for starts that overlap",
    async (runtime) => {
      const job = await runtime.create({ cmd: sh("echo ran >> /tmp/runs") });
      const handles = await Promise.all(Array.from({ length: 8 }, () => runtime.get(job.id)));
      await Promise.all(handles.map((handle) => handle.start()));
      expect((await job.wait()).generation).toBe(1);
      expect(String(await job.files.read("/tmp/runs"))).toBe("ran\n");
    },
    "keptFiles",
  );

  it("leaves nothing running when a removal races a start", async (runtime, site) => {
    const [other, seconds] = [await site.open(), uniqueSeconds()];
    for (let round = 0; round < 10; round++) {
      const box = await runtime.create({ cmd: ["sleep", seconds], detach: true });
      const twin = await other.get(box.id);
      const starting = box.start().catch((error) => error);
      for (let look = 0; look < round; look++) await twin.info();
      await twin.remove({ force: true });
      await starting;
    }
    expect([await runtime.list(), await site.isRunning(seconds)]).toEqual([[], false]);
  });

  it("close ends every call that is under way, and leaves nothing of a run", async (runtime, site) => {
    const box = await runtime.create({ name: "unstarted" });
    await box.files.write("big", Buffer.alloc(20_000_000));
    const stream = box.files.createReadStream("big");
    await once(stream, "readable");
    const calls = [failureOf(box.wait()), failureOf(runtime.run(["sleep", "999"]))];
    await runtime.close();
    const errors = await Promise.all([...calls, failureOf(stream.toArray())]);
    expect(errors.map(({ code }) => code)).toEqual(["closed", "closed", "closed"]);
    expect(await (await site.open()).list()).toMatchObject([{ name: "unstarted" }]);
  });
}
