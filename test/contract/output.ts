import { createHash } from "node:crypto";
import { once } from "node:events";
import { setImmediate } from "node:timers/promises";
import { expect } from "vitest";
import { isRepeat } from "../support/machine.ts";
import { bytesOf, listen, sh, textOf, untilFile } from "../support/streams.ts";

const MIB = 1024 * 1024;
const BOTH_STREAMS = sh(`head -c ${10 * MIB} /dev/zero >&2; head -c ${10 * MIB} /dev/zero; exit 5`);

export function outputCases(it) {
  it("attach prepares the box without running the command, so the first byte is seen", async (runtime) => {
    const box = await runtime.create({ cmd: sh("touch /tmp/ran; echo first; echo aside >&2; exit 7") });
    const main = await box.attach();
    expect(await box.info()).toMatchObject({ status: "created", exitCode: null });
    expect(await box.files.list("/tmp")).not.toContainEqual(expect.objectContaining({ name: "ran" }));

    await box.start();
    expect(await Promise.all([textOf(main.stdout), textOf(main.stderr)])).toEqual(["first\n", "aside\n"]);
    expect(await main.wait()).toEqual({ exitCode: 7, signal: null, timedOut: false });
    expect(await box.info()).toMatchObject({
      status: "stopped",
      reason: "exited",
      exitCode: 7,
      generation: 1,
      pid: null,
    });
  });

  it("puts the entrypoint before the command, and feeds it input from before the start", async (runtime) => {
    const box = await runtime.create({ entrypoint: ["tr", "a-z"], cmd: ["A-Z"] });
    const main = await box.attach();
    main.stdin.end("early");
    await box.start();
    expect(await textOf(main.stdout)).toBe("EARLY");
  });

  it("gives the main command and an exec a terminal only when asked", async (runtime, { anyBox }) => {
    const probe = sh("test -t 0 && test -t 1 && test -t 2");
    const box = await anyBox();
    for (const tty of [true, false]) {
      const job = await runtime.create({ cmd: probe, tty });
      await job.start();
      expect((await job.wait()).exitCode).toBe(tty ? 0 : 1);
      expect((await box.run(probe, { tty })).exitCode).toBe(tty ? 0 : 1);
    }
  });

  it("sizes and resizes a terminal", async (_, { anyBox }) => {
    const box = await anyBox();
    const process = await box.exec(sh("stty size; read line; stty size"), { tty: { cols: 91, rows: 33 } });
    const heard = listen(process.stdout);
    await heard.until("33 91");
    await process.resize(120, 50);
    process.stdin.write("\r");
    await heard.until("50 120");
  });

  it("drains output that nobody is attached to", async (runtime) => {
    const box = await runtime.create({ cmd: sh("head -c 1048576 /dev/zero; exit 23") });
    await box.start();
    expect(await box.wait()).toMatchObject({ reason: "exited", exitCode: 23 });
  });

  it("gives a late attach the kept tail and the exact count missed", async (runtime) => {
    const source = `seq 400000 | head -c ${2 * MIB}`;
    const box = await runtime.create({ cmd: sh(`${source}; touch /tmp/written; ${untilFile("/tmp/go")}`) });
    await box.start();
    await box.run(sh(untilFile("/tmp/written")));
    const whole = (await box.run(sh(source))).stdout;

    const main = await box.attach();
    const gap = once(main, "gap");
    const tail = textOf(main.stdout);
    await box.files.write("/tmp/go", "").catch(() => {}); // the box may end before this is acknowledged
    expect(await tail).toBe(whole.slice(MIB));
    expect(main.dropped).toEqual({ stdout: MIB, stderr: 0 });
    expect(await gap).toMatchObject([{ stream: "stdout", bytes: MIB }]);
  });

  it("gives a paced reader all of a flood, intact and in flat memory", async (_, site) => {
    const { bulkMib = isRepeat ? 96 : 1024 } = site;
    const client = site.client(`
      import { createHash } from "node:crypto";
      const box = await runtime.create();
      const proc = await box.exec(["sh", "-c", "yes 0123456789abcde | head -c ${bulkMib * MIB}"]);
      const hash = createHash("md5");
      let unpaused = 0;
      for await (const chunk of proc.stdout) {
        hash.update(chunk);
        // Another command's whole life is time enough for an unpaced writer to run far ahead.
        if ((unpaused -= chunk.length) > 0) continue;
        await box.run(["sleep", "0.02"]);
        unpaused = ${64 * MIB};
      }
      console.log(JSON.stringify({ md5: hash.digest("hex"), dropped: proc.dropped, peakKib: process.resourceUsage().maxRSS }));
    `);
    const [expected, block] = [createHash("md5"), Buffer.alloc(MIB, "0123456789abcde\n")];
    for (let count = 0; count < bulkMib; count++) await setImmediate(expected.update(block));
    const { md5, dropped, peakKib } = JSON.parse((await client.done).stdout);
    expect({ md5, dropped }).toEqual({ md5: expected.digest("hex"), dropped: { stdout: 0, stderr: 0 } });
    expect(peakKib).toBeLessThan(300 * 1024);
  });

  it("holds a process up for a paced reader that has stopped reading", async (runtime) => {
    const box = await runtime.create();
    const process = await box.exec(["head", "-c", `${8 * MIB}`, "/dev/zero"]);
    await once(process.stdout, "readable");
    const [{ pid }] = await box.processes();
    await box.run(sh(`until grep -q pipe_w /proc/${pid}/wchan; do sleep 0.01; done`), {
      check: true,
      timeoutMs: 30_000,
    });
    expect((await bytesOf(process.stdout)).length).toBe(8 * MIB);
  });

  it("is not slowed by a stuck follower", async (runtime, site) => {
    const box = await runtime.create({ name: "busy", cmd: sh(`read go; head -c ${64 * MIB} /dev/zero`) });
    const main = await box.attach();
    await box.start();
    const stuck = site.client(`
      import { writeSync } from "node:fs";
      (await (await runtime.get("busy")).attach()).stdout.resume();
      writeSync(1, "attached");
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
    `);
    await stuck.stdout.until("attached");
    main.stdin.write("go\n");
    expect((await bytesOf(main.stdout)).length).toBe(64 * MIB);
    expect((await box.wait()).exitCode).toBe(0);
  });

  it("returns from wait() alone with 10 MiB on each stream", async (runtime, { anyBox }) => {
    const process = await (await anyBox()).exec(BOTH_STREAMS);
    expect((await process.wait()).exitCode).toBe(5);
    expect((await bytesOf(process.stdout)).length + process.dropped.stdout).toBe(10 * MIB);

    const job = await runtime.create({ cmd: BOTH_STREAMS });
    await job.attach();
    await job.start();
    expect((await job.wait()).exitCode).toBe(5);
  });

  it("returns from reading stdout alone with 10 MiB on each stream", async (_, { anyBox }) => {
    const process = await (await anyBox()).exec(BOTH_STREAMS);
    expect((await bytesOf(process.stdout)).length).toBe(10 * MIB);
    expect(process.dropped.stdout).toBe(0);
  });

  it("gives logs while the box runs, follows them, and keeps them afterwards", async (runtime) => {
    const box = await runtime.create({ cmd: sh("echo one; read go; echo two; echo oops >&2"), stdin: true });
    expect(await textOf((await box.logs()).stdout)).toBe("");
    await box.start();
    await expect.poll(async () => textOf((await box.logs()).stdout)).toBe("one\n");

    const followed = textOf((await box.logs({ follow: true })).stdout);
    (await box.attach()).stdin.write("go\n");
    expect(await followed).toBe("one\ntwo\n");
    await box.wait();
    const logs = await box.logs();
    expect([await textOf(logs.stdout), await textOf(logs.stderr)]).toEqual(["one\ntwo\n", "oops\n"]);
  });

  it("stops following the logs at an abort, and the box runs on", async (runtime) => {
    const box = await runtime.create({ cmd: sh("echo one; sleep 999") });
    await box.start();
    const aborter = new AbortController();
    const { stdout } = await box.logs({ follow: true, signal: aborter.signal });
    await listen(stdout).until("one");
    aborter.abort();
    await once(stdout, "end");
    expect((await box.info()).status).toBe("running");
  });
}
