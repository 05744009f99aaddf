import { randomBytes } from "node:crypto";
import { expect } from "vitest";
import { uniqueSeconds } from "../support/machine.ts";
import { bytesOf, failureOf, listen, sh, textOf, untilFile } from "../support/streams.ts";

const AWKWARD = ["", " ", "a b", "'\"`$(x)\\", "line\nbreak", "--flag", "*", "é☃🎉", "x".repeat(100_000)];

export function execCases(it) {
  it("passes arguments and environment exactly", async (runtime) => {
    const box = await runtime.create({ env: { FROM_BOX: "box", SHARED: "box" } });
    expect((await box.run(["printf", "%s\\0", ...AWKWARD])).stdout.split("\0")).toEqual([...AWKWARD, ""]);

    const env = { SHARED: "exec", ...Object.fromEntries(AWKWARD.map((value, index) => [`V${index}`, value])) };
    const seen = (await box.run(["env", "-0"], { env })).stdout.split("\0");
    expect(seen).toEqual(
      expect.arrayContaining(Object.entries({ FROM_BOX: "box", ...env }).map((pair) => pair.join("="))),
    );
  });

  it("passes binary data both ways, and joins split characters", async (_, { anyBox }) => {
    const [box, data] = [await anyBox(), randomBytes(5_000_001)];
    const cat = await box.exec(["cat"], { stdin: true });
    cat.stdin.end(data);
    expect((await bytesOf(cat.stdout)).equals(data)).toBe(true);
    expect((await box.run(sh("printf '\\342\\230'; sleep 0.05; printf '\\203'"))).stdout).toBe("☃");
  });

  it("keeps stdin closed unless it is asked for", async (_, { anyBox }) => {
    const box = await anyBox();
    expect(await box.run(["cat"])).toMatchObject({ exitCode: 0, stdout: "" });
    expect((await box.run(["cat"], { input: "given" })).stdout).toBe("given");
    expect((await box.run(["true"], { input: Buffer.alloc(4_000_000) })).exitCode).toBe(0);
  });

  it("returns when the command exits, and leaves its background child running", async (runtime, site) => {
    const [box, seconds] = [await runtime.create(), uniqueSeconds()];
    expect(await box.run(sh(`sleep ${seconds} & echo hi`))).toMatchObject({ exitCode: 0, stdout: "hi\n" });
    await expect.poll(() => site.isRunning(seconds)).toBe(true);
  });

  it("kills the whole group at a timeout, and gives the output so far", async (runtime, site) => {
    const [box, seconds] = [await runtime.create(), uniqueSeconds()];
    const result = await box.run(sh(`sleep ${seconds} & echo partial; sleep ${seconds}`), { timeoutMs: 1500 });
    expect(result).toMatchObject({ timedOut: true, exitCode: 137, signal: "SIGKILL", stdout: "partial\n" });
    await expect.poll(() => site.isRunning(seconds)).toBe(false);
  });

  it("signals the whole group, and kills nothing on an abort", async (runtime, site) => {
    const [box, seconds] = [await runtime.create(), uniqueSeconds()];
    const process = await box.exec(sh(`sleep ${seconds} & wait`));
    await failureOf(process.wait({ signal: AbortSignal.timeout(1) }));
    await expect.poll(() => site.isRunning(seconds)).toBe(true);
    await process.kill();
    expect(await process.wait()).toEqual({ exitCode: 143, signal: "SIGTERM", timedOut: false });
    await expect.poll(() => site.isRunning(seconds)).toBe(false);
  });

  it("reaps orphans", async (_, { anyBox }) => {
    const box = await anyBox();
    const pid = (await box.run(sh("sleep 999 & echo $!"))).stdout.trim();
    const isThere = async () => (await box.run(["test", "-e", `/proc/${pid}`])).exitCode === 0;
    expect(await isThere()).toBe(true);
    await box.run(sh(`kill ${pid}`));
    await expect.poll(isThere).toBe(false);
  });

  it("starts commands with clean signal dispositions and mask", async (runtime, { anyBox }) => {
    const probe = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"];
    for (const { stdout } of [await runtime.run(probe), await (await anyBox()).run(probe)]) {
      expect(stdout).toMatch(/^SigBlk:\s+0+\nSigIgn:\s+0+\n$/);
    }
  });

  it("exits with 127 or 126, and the name, for what cannot be run", async (runtime, { anyBox }) => {
    const box = await anyBox();
    for (const runner of [box, runtime]) {
      expect(await runner.run(["no-such-program"])).toMatchObject({
        exitCode: 127,
        stderr: expect.stringContaining("no-such-program"),
      });
    }
    expect(await box.run(["/etc/passwd"])).toMatchObject({ exitCode: 126 });
    expect(await box.run(["true"], { cwd: "/absent" })).toMatchObject({
      exitCode: 126,
      stderr: expect.stringContaining("/absent"),
    });
  });

  it("makes the box's working folder, and starts a relative one from there", async (runtime) => {
    const box = await runtime.create({ cwd: "/work/project" });
    await box.run(["mkdir", "sub"], { check: true });
    expect((await box.run(["pwd"], { cwd: "sub" })).stdout).toBe("/work/project/sub\n");
  });

  it("throws on failure only with check, and keeps head and tail past the limit", async (runtime, { anyBox }) => {
    const box = await anyBox();
    const failing = sh("echo why >&2; exit 3");
    expect((await box.run(failing)).exitCode).toBe(3);
    for (const runner of [box, runtime]) {
      const error = await failureOf(runner.run(failing, { check: true }));
      expect(error).toMatchObject({ code: "command_failed", result: { exitCode: 3, stderr: "why\n" } });
    }
    const cut = await box.run(["seq", "100000"], { maxOutputBytes: 14 });
    expect(cut).toMatchObject({ truncated: true, stdout: "1\n2\n3\n4100000\n" });
  });

  it("runs one command in a fresh box, and leaves nothing", async (runtime) => {
    const result = await runtime.run(sh("cat; touch /tmp/mark; exit 2"), { input: "in" });
    expect(result).toEqual({
      exitCode: 2,
      signal: null,
      timedOut: false,
      oom: false,
      stdout: "in",
      stderr: "",
      truncated: false,
      durationMs: expect.any(Number),
    });
    expect((await runtime.run(["test", "-e", "/tmp/mark"])).exitCode).toBe(1);
    expect(await runtime.run(["sleep", "999"], { timeoutMs: 10 })).toMatchObject({ timedOut: true });
    expect(await runtime.list()).toEqual([]);
  });

  it("keeps a crowd of commands apart", async (_, { anyBox, crowd = 200 }) => {
    const box = await anyBox();
    const words = Array.from({ length: crowd }, (_, index) => `word${index}`);
    const results = await Promise.all(words.map((word) => box.run(["cat"], { input: word })));
    expect(results.map(({ stdout }) => stdout)).toEqual(words);
    expect((await box.info()).generation).toBe(1);
  });

  it("dials a server on the box's localhost", async (_, { anyBox }) => {
    const box = await anyBox();
    const script = `require("net").createServer((c) => c.pipe(c)).listen(80, "localhost", () => console.log("up"))`;
    await listen((await box.exec(["node", "-e", script])).stdout).until("up");
    expect(await textOf((await box.dial(80)).end("echo"))).toBe("echo");
    expect((await failureOf(box.dial(81))).message).toContain("connection refused");
  });

  it("decodes a character that arrives in two pieces", async (_, { anyBox }) => {
    const box = await anyBox();
    const process = await box.exec(sh(`printf '\\303'; touch /tmp/half; ${untilFile("/tmp/go")}; printf '\\251'`));
    const reading = process.stdout.setEncoding("utf8").toArray();
    await box.run(sh(`${untilFile("/tmp/half")}; touch /tmp/go`));
    expect((await reading).join("")).toBe("é");
  });

  it("ends the input when stdin is destroyed", async (_, { anyBox }) => {
    const process = await (await anyBox()).exec(["cat"], { stdin: true });
    process.stdin.write("so far");
    process.stdin.destroy();
    expect(await textOf(process.stdout)).toBe("so far");
  });

  it("types nothing into a terminal when one client's stdin is destroyed", async (_, { anyBox }) => {
    const box = await anyBox();
    const first = await box.exec(sh('read line; echo "got $line"'), { tty: true });
    const heard = listen(first.stdout);
    first.stdin.write("half");
    await heard.until("half");
    first.stdin.destroy();
    (await box.attach(first.id)).stdin.write(" and half\r");
    await heard.until("got half and half");
  });

  it("ends a terminal's input for run, even in the middle of a line", async (_, { anyBox }) => {
    const box = await anyBox();
    for (const input of [undefined, "ab", "ab\n"]) {
      const { stdout } = await box.run(["wc", "-c"], { tty: true, input });
      expect(stdout).toMatch(new RegExp(`${input?.length ?? 0}\r\n$`));
    }
  });
}
