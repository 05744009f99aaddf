// Limits on this machine's own cgroups. guest.test.ts has those of version 2, and systemd.
import * as fs from "node:fs";
import { basename, dirname, join } from "node:path";
import { expect } from "vitest";
import { isAlive, isRoot, openRuntime, parentOf, testWith } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";
import { failureOf, listen, sh } from "../support/streams.ts";
import { busyBox } from "./support.ts";

const test = testWith("cc");
const MIB = 1024 ** 2;
// It takes 200 MiB, and no more, whether or not anything stops it.
const HOG = "dd if=/dev/zero of=/dev/null bs=200M count=1";
const ALL = { memory: "64m", cpus: 0.5, pids: 50 };

function cgroupsOf(home, { id }) {
  const list = join(home, "boxes", id, "cgroups");
  return fs.existsSync(list) ? fs.readFileSync(list, "utf8").trim().split("\n") : [];
}

function left(cgroups) {
  return cgroups.filter((folder) => fs.existsSync(folder));
}

test("a box with no limits has no cgroup of its own", async () => {
  const { box, home } = await busyBox();
  expect((await box.run(["cat", "/proc/self/cgroup"])).stdout).toMatch(/^(.*:\/\n)+$/);
  expect(cgroupsOf(home, box)).toEqual([]);
});

test("stats count memory that processes share once", async () => {
  const { box, ready } = await busyBox();
  await ready("memory", "64");
  const { memoryBytes, pids } = await box.stats();
  expect([pids, Math.floor(memoryBytes / (8 * MIB))]).toEqual([4, 8]);
});

test("pids holds to the number, and a full box can still be reached", async () => {
  for (const [pids, children] of [
    [undefined, "100"],
    [10, "9"],
  ]) {
    const { box, ready, home } = await busyBox({ limits: { pids } });
    await ready("forks", "/tmp/children");
    expect(String(await box.files.read("/tmp/children"))).toBe(children);
    expect(await box.run(["echo", "in"])).toMatchObject({ stdout: "in\n" });
    expect(cgroupsOf(home, box)).toHaveLength(pids && isRoot ? 1 : 0);
  }
});

test("pids needs no cgroup where a policy names the one user", async () => {
  const policy = { version: 1, process: { run_as_user: "1000", run_as_group: "1000" } };
  const { box, ready, home } = await busyBox({ limits: { pids: 10 }, policy });
  await ready("forks", "/tmp/children");
  expect(String(await box.files.read("/tmp/children"))).toBe("9");
  expect(cgroupsOf(home, box)).toEqual([]);
});

test("tiny and absurd limits are refused", async () => {
  const runtime = await openRuntime();
  const wrong = {
    memory: [0, "1k", "512", "9999t", -1, Number.NaN],
    cpus: [0, 0.001, 1e6, "1", Number.POSITIVE_INFINITY],
    pids: [0, 1.5, 1e9],
  };
  for (const [name, values] of Object.entries(wrong)) {
    for (const value of values) {
      const failure = await failureOf(runtime.create({ limits: { [name]: value } }));
      expect(failure).toMatchObject({ code: "invalid_argument", message: expect.stringMatching(`^${name} must be`) });
    }
  }
  const { status, stderr } = await openCli()("run --cpus half -- true");
  expect([status, stderr]).toEqual([125, expect.stringContaining('--cpus takes a number above 0, and "half"')]);
});

test("doctor says of each limit what creating a box finds", async () => {
  const cli = openCli();
  const { findings } = await cli.json("doctor --json");
  for (const [subject, flag] of Object.entries({
    memory: "-m 64m",
    cpu: "--cpus 1",
    process: "--pids 9",
    disk: "--disk 16m",
  })) {
    const { status, stderr } = await cli(`run ${flag} -- true`);
    const finding = findings.find((each) => each.subject === `${subject} limit`);
    expect([finding.status, status, stderr]).toEqual(
      isRoot || status === 0 ? ["ok", 0, ""] : ["note", 125, `holdfast: ${finding.detail}\n`],
    );
  }
});

test("pause, stats and resume on the command line", async () => {
  const cli = openCli();
  await cli("run -d --name one --pids 20 -- sleep 999");
  await cli("create --name idle");
  expect(await cli("pause one")).toMatchObject({ status: 0, stdout: "one\n" });
  expect((await cli("stats")).stdout).toMatch(
    /^ID +NAME +STATUS +CPU +MEMORY +PROCESSES\n\w+ +one +paused +0% +[\d.]+ .iB +1 \/ 20\n$/,
  );
  expect(await cli("exec one -- true")).toMatchObject({ status: 125, stderr: expect.stringContaining("is paused") });
  expect(await cli.json("inspect one")).toMatchObject({ status: "paused", processes: [{ id: "main" }] });
  await cli("unpause one");
  const { status, stdout, stderr } = await cli("stats --json one idle");
  expect([status, stderr]).toEqual([125, expect.stringContaining('"idle": it is not running yet')]);
  expect(JSON.parse(stdout)).toMatchObject([{ name: "one", status: "running", pids: 1, limits: { pids: 20 } }]);
});

if (isRoot) {
  test("the memory limit ends a command, and spares the box and its neighbours", async () => {
    const { box, runtime, ready } = await busyBox({ limits: { memory: "64m" } });
    expect(await runtime.run(sh(HOG))).toMatchObject({ exitCode: 0, oom: false });
    await ready("memory", "16");
    expect(await box.run(HOG.split(" "))).toMatchObject({ exitCode: 137, signal: "SIGKILL", oom: true });
    expect(await box.run(sh(`${HOG}; exit $?`))).toMatchObject({ exitCode: 137, signal: null, oom: true });
    expect((await failureOf(box.run(HOG.split(" "), { check: true }))).message).toMatch("ran out of memory");
    const { pids, memoryBytes } = await box.stats();
    expect([pids, Math.floor(memoryBytes / (16 * MIB))]).toEqual([4, 1]);
  });

  test("another kill is not taken for the limit's, even after one of those", async () => {
    const { box } = await busyBox({ limits: { memory: "64m" }, cmd: ["sleep", "999"] });
    expect(await box.run(sh(`${HOG}; sleep 0.2; kill -9 $$`))).toMatchObject({ signal: "SIGKILL", oom: false });
    expect(await box.run(sh("sh -c 'kill -9 $$'; exit $?"))).toMatchObject({ exitCode: 137, oom: false });
    expect(await box.run(sh(`${HOG}; true`))).toMatchObject({ exitCode: 0, oom: false });
    await box.run(sh("kill -9 -1"));
    expect(await box.wait()).toMatchObject({ reason: "exited", exitCode: 137 });
  });

  test("an end for want of memory is known, though nobody watched it", async () => {
    const cli = openCli();
    await cli("run -d --name hog -m 32m --", HOG);
    await cli("wait hog");
    expect(await cli.json("inspect hog")).toMatchObject({ reason: "oom", exitCode: 137, limits: { memory: 32 * MIB } });
    expect((await cli("ls")).stdout).toContain("stopped (oom)");
    expect(await cli("start -a hog")).toMatchObject({ status: 137, stderr: expect.stringContaining("out of memory") });
    const runtime = await openRuntime(cli.home);
    expect(await runtime.run(HOG.split(" "), { limits: { memory: "32m" } })).toMatchObject({ oom: true });
  });

  test("shared memory counts, whoever writes it", async () => {
    const { box } = await busyBox({ limits: { memory: "16m" } });
    expect((await failureOf(box.files.write("/dev/shm/big", Buffer.alloc(20 * MIB)))).message).toMatch("ENOSPC");
    await box.files.remove("/dev/shm/big");
    expect(await box.run(["dd", "if=/dev/zero", "of=/dev/shm/big", "bs=1M", "count=20"])).toMatchObject({ oom: true });
  });

  test("cpus holds a box to its share, and such a box can be paused", async () => {
    const { box } = await busyBox({ limits: { cpus: 0.1 } });
    const startedAt = performance.now();
    await box.exec(sh("while :; do :; done & while :; do :; done"));
    await expect.poll(async () => (await box.stats()).cpuMs).toBeGreaterThan(100);
    await box.pause();
    expect((await box.stats()).cpuMs).toBeLessThan(0.1 * (performance.now() - startedAt) + 50);
  });

  test("only commands are in the cgroups, which lie under the caller's and are out of their reach", async () => {
    const { box, home, runtime } = await busyBox({ limits: ALL, user: "root" });
    const shell = await box.exec(sh("ls /proc/$$/fd; grep -c cgroup /proc/mounts; exec sleep 999"));
    await listen(shell.stdout).until(/^0\n1\n2\n0\n$/);
    expect(cgroupsOf(home, box).length).toBeGreaterThan(0);
    for (const folder of cgroupsOf(home, box)) {
      const members = (each) => fs.readFileSync(join(each, "cgroup.procs"), "utf8").trim().split("\n").map(Number);
      // The grep may not have ended yet.
      await expect.poll(() => members(folder).map(parentOf)).toEqual([(await box.info()).pid]);
      if (!fs.existsSync("/run/systemd/system")) {
        expect(basename(folder)).toMatch(`holdfast-${box.id}`);
        const rest = join(dirname(folder), "holdfast-rest");
        expect(members(fs.existsSync(rest) ? rest : dirname(folder))).toContain(process.pid);
      }
    }
    const mounts = [{ source: "/sys/fs/cgroup", target: "/cgroup" }];
    expect((await failureOf(runtime.create({ limits: ALL, mounts }))).message).toMatch("Make that mount read-only");
  });

  test("cgroups go when the box ends, however it does", async () => {
    const { box: first, home, runtime } = await busyBox({ limits: ALL });
    const fresh = () => runtime.get(first.id);
    const killHalf = (outer) => async (box) => {
      const { pid } = await box.info();
      process.kill(outer ? parentOf(pid) : pid, "SIGKILL");
      await expect.poll(() => isAlive(pid)).toBe(false);
    };
    const ends = [
      (box) => box.stop(),
      (box) => box.kill(),
      killHalf(false),
      (box) => killHalf(true)(box).then(async () => (await fresh()).start()),
      (box) => killHalf(true)(box).then(() => box.remove()),
    ];
    for (const end of ends) {
      const box = await fresh();
      await box.exec(["sleep", "999"]);
      const cgroups = cgroupsOf(home, box);
      expect(left(cgroups).length).toBeGreaterThan(0);
      await end(box);
      await expect.poll(() => left(cgroups)).toEqual([]);
    }
  });

  test("where no cgroup can be had, create and start are refused, and the files can still be reached", async () => {
    const cli = openCli();
    await cli("create --name made -m 64m");
    const script = `umount -l /sys/fs/cgroup
      "$CLI" create -m 64m; "$CLI" start made; "$CLI" cp made:/etc/hostname "$HOLDFAST_HOME.copy" && echo copied`;
    const { stdout, stderr } = await cli.shell(`unshare --mount sh -c '${script}'`);
    expect(stderr.match(/Cannot limit the box's memory: no cgroup tree .* Mount one/g)).toHaveLength(2);
    expect(stdout).toBe("copied\n");
    expect(await cli.json("ls --json")).toMatchObject([{ name: "made", reason: "boot_failed" }]);
    expect(await cli("exec made -- true")).toMatchObject({ status: 0 });
  });
}
