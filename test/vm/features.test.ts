// What a box can be given, given to a virtual machine. The contract has the rest, and test/network/vm.test.ts policies.
import * as fs from "node:fs";
import { release } from "node:os";
import { join } from "node:path";
import { expect } from "vitest";
import { DEV, hasManyIds, imageWith, shell } from "../images/support.ts";
import { isLong, isRoot, tempFolder, writeFiles } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";
import { listen, sh } from "../support/streams.ts";
import { equip, guestRelease, openMachines, test } from "./rig.ts";

// It takes 200 MiB, and no more, whether or not anything stops it.
const HOG = ["dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1"];

test("it has its own kernel and no network device, and its last write and its code reach the host", async () => {
  const [cli, out] = [openCli(await equip()), tempFolder()];
  const script = "uname -r; tail -n +3 /proc/net/dev | cut -d: -f1; head -c 3000000 /dev/zero > /out/last; exit 7";
  const { status, stdout } = await cli(`run --driver vm --name job -v ${out}:/out --`, sh(script));
  expect(guestRelease()).not.toBe(release());
  expect([status, stdout.split(/\s+/), fs.statSync(join(out, "last")).size]).toEqual([
    7,
    [guestRelease(), "lo", ""],
    3_000_000,
  ]);
  expect(await cli.json("inspect job")).toMatchObject({ driver: "vm", reason: "exited", exitCode: 7, problem: null });
});

test("mounts, hidden files, volumes and review are as in any box", async () => {
  const runtime = await openMachines();
  const [open, closed, reviewed] = [0, 1, 2].map(() => writeFiles(tempFolder(), { file: "host\n", ".env": "KEY=1\n" }));
  const mounts = [
    { source: open, target: "/open" },
    { source: closed, target: "/closed", mode: "ro" },
    { source: reviewed, target: "/reviewed", mode: "review" },
    { volume: "kept", target: "/kept" },
  ];
  const box = await runtime.create({ mounts, hide: [join(open, ".env")] });
  // Seen as two devices, a folder has two caches, and git overlooks what has just been written.
  const seen = await shell(box, "stat -c %d . /open/file | uniq | wc -l", { cwd: "/open" });
  expect(seen).toBe("1\n");
  const written = await box.run(sh("for each in open closed reviewed kept; do echo box > /$each/file; done"));
  expect(written.stderr).toMatch(/^[^\n]*closed\/file: Read-only file system\n$/);
  expect(await shell(box, "cat /open/.env /closed/.env")).toBe("KEY=1\n");
  const onHost = () => [open, closed, reviewed].map((folder) => fs.readFileSync(join(folder, "file"), "utf8"));
  expect(onHost()).toEqual(["box\n", "host\n", "host\n"]);

  await box.apply();
  expect(onHost()[2]).toBe("box\n");
  fs.writeFileSync(join(open, "file"), "again\n");
  await expect.poll(() => shell(box, "cat /open/file")).toBe("again\n");
  const other = await runtime.run(["cat", "/kept/file"], { driver: "namespace", mounts: mounts.slice(3) });
  expect(other.stdout).toBe("box\n");
});

test("an OCI image keeps its users and links, and a snapshot of it runs under either driver", async () => {
  const runtime = await openMachines();
  const image = imageWith({ User: hasManyIds ? "dev" : "" }, [...DEV, { path: "etc/status", contents: "old" }]);
  const box = await runtime.create({ image });
  if (hasManyIds) expect(await shell(box, "touch ~/own; id -G; stat -c %u:%g ~/own")).toBe("1001 50\n1000:1001\n");
  // As dpkg does.
  await shell(box, "cd /etc; ln status old; echo new > new; mv new status; rm old", { user: "root" });
  await box.snapshot("changed");
  expect((await runtime.run(["cat", "/etc/status"], { driver: "namespace", image: "changed" })).stdout).toBe("new\n");
});

test("limits hold in the guest, with no cgroup of the host's", async () => {
  const runtime = await openMachines();
  const script = "n=0; while [ $n -lt 30 ] && (sleep 99 &) 2>&-; do n=$((n + 1)); echo $n; done";
  const forks = async (box) => Number((await box.run(sh(script))).stdout.trim().split("\n").at(-1));
  const free = await runtime.create();
  expect([(await free.run(HOG)).exitCode, await forks(free)]).toEqual([0, 30]);
  await free.remove({ force: true });

  const box = await runtime.create({ limits: { memory: "64m", cpus: 1.5, pids: 12, ...(isRoot && { disk: "16m" }) } });
  expect(await box.run(HOG)).toMatchObject({ exitCode: 137, oom: true });
  expect(await shell(box, "nproc")).toBe("2\n");
  if (isRoot) expect((await box.run(sh("head -c 20M /dev/zero > /tmp/large"))).stderr).toMatch("No space left");
  expect(await forks(box)).toBeLessThan(12);
});

if (isLong) {
  test("its keeper answers, however many commands want the processor", async () => {
    const box = await (await openMachines()).create();
    const spinner = "(read -r _ <&3; while :; do :; done) >&- 2>&- &";
    await shell(
      box,
      `mkfifo /tmp/go; exec 3<>/tmp/go; for n in $(seq 200); do ${spinner} done; yes '' | head -200 >&3`,
    );
    // Counting them is long work for the keeper, unless it has its share of the processor.
    let counted = false;
    const stats = box.stats().finally(() => {
      counted = true;
    });
    while (!counted) expect((await box.info()).status).toBe("running");
    expect((await stats).pids).toBeGreaterThanOrEqual(200);
    await box.remove({ force: true });
  });
}

test("it outlives its client, and a port of it can be dialled", async () => {
  const home = await equip();
  await openCli(home)("run -d --driver vm --name web --", ["busybox", "nc", "-ll", "-p", "8080", "-e", "cat"]);
  const box = await (await openMachines(home)).get("web");
  await expect.poll(() => box.listeningPorts()).toEqual([8080]);
  const link = await box.dial(8080);
  link.write("there and back");
  await listen(link).until("there and back");
  link.destroy();
});
