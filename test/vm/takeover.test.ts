// What is left to a guest whose kernel has been taken over, and how a machine's failures are told.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { readStaticKeeper } from "../../src/box/drivers/namespace/binary.ts";
import { archiveOf } from "../../src/box/drivers/vm/initramfs.ts";
import { isRoot, readProc, tempFolder, writeFiles } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";
import { compiled, equip, helpersOf, machinesOf, openMachines, test } from "./rig.ts";

/** `intrude` runs a script as the guest's own root, outside the box, and resolves to how the box ended. */
async function takenOver(options) {
  const mode = fs.constants.S_IFREG | 0o755;
  const init = archiveOf([
    { path: "init", mode, content: compiled("intruder.c") },
    { path: "keeper", mode, content: await readStaticKeeper(tempFolder()) },
  ]);
  const home = await equip(undefined, init);
  const box = await (await openMachines(home)).create(options);
  await box.start();
  const intrude = async (script) => {
    await box.files.write("/tmp/draft", script);
    // The script may end the machine before this is answered.
    await box.files.rename("/tmp/draft", "/tmp/intrude").catch(() => {});
    return box.wait();
  };
  return { home, intrude };
}

test("the guest's root has no more of the host than the box has, and its panic is told", async () => {
  const [open, closed, unlisted] = [0, 1, 2].map(() => writeFiles(tempFolder(), { file: "plain", ".env": "secret" }));
  execFileSync("git", ["init", "-q", open]);
  const { home, intrude } = await takenOver({
    mounts: [
      { source: open, target: "/open" },
      { source: closed, target: "/closed", mode: "ro" },
      { source: unlisted, target: "/unlisted" },
    ],
    hide: [join(open, ".env")],
    policy: {
      version: 1,
      filesystem_policy: { read_only: ["/usr", "/etc", "/proc"], read_write: ["/tmp", "/dev", "/open", "/closed"] },
      landlock: { compatibility: "hard_requirement" },
    },
  });
  const attempts = {
    "cp /bin/true /open/new": true,
    "grep -q secret /closed/.env": true,
    "touch /open/.git/new": true,
    "mknod /open/pipe p": true,
    "chmod 755 /open/new": true,
    "grep -q secret /open/.env": false,
    "touch /closed/new": false,
    // An ordinary user's box may make a program that runs as that user.
    "chmod 4755 /open/new": !isRoot,
    "touch /open/.git/hooks/pre-commit": false,
    "cat /unlisted/file": false,
    "mknod /open/disk b 8 0": false,
    [`ls ${home}`]: false,
  };
  const lines = Object.keys(attempts).map((line) => `${line} >last 2>&1 && echo "${line}" >> /open/worked`);
  const { problem } = await intrude([...lines, "echo c >&9"].join("\n"));
  const worked = fs.readFileSync(join(open, "worked"), "utf8").trim().split("\n");
  expect(worked).toEqual(Object.keys(attempts).filter((line) => attempts[line]));
  expect(problem).toMatch(/^The guest's kernel panicked: sysrq triggered crash\. Its console ended with:\n/);
});

test("QEMU and virtiofsd are confined, and a killed QEMU is a stopped box that starts again", async () => {
  const [home, shared] = [await equip(), writeFiles(tempFolder(), { file: "" })];
  const runtime = await openMachines(home);
  const box = await runtime.create({ name: "box", mounts: [{ source: shared, target: "/shared" }] });
  await box.files.write("/tmp/kept", "kept");
  await box.start();
  const { qemu, virtiofsd } = helpersOf((await box.info()).pid);
  const field = (pid, name) => new RegExp(`^${name}:\\s+(.*)`, "m").exec(readProc(pid, "status"))[1];
  const mounts = (pid) => readProc(pid, "mountinfo").trim().split("\n");
  for (const pid of [qemu, virtiofsd]) {
    expect([field(pid, "NoNewPrivs"), field(pid, "Seccomp"), field(pid, "NSpid")]).toEqual([
      "1",
      "2",
      expect.stringMatching(/^\d+\s+\d$/),
    ]);
    expect(readProc(pid, "net/dev").match(/\w+(?=:)/g)).toEqual(["lo"]);
    expect(field(pid, "Uid")).not.toMatch(/^0\s/);
  }
  // The box's filter, and QEMU's own.
  expect(Number(field(qemu, "Seccomp_filters")) - Number(field("self", "Seccomp_filters"))).toBe(2);
  expect(field(qemu, "CapPrm")).toMatch(/^0+$/);
  expect(mounts(qemu).filter((line) => !line.split(" ")[5].startsWith("ro"))).toEqual([]);
  expect([virtiofsd, qemu].map((pid) => mounts(pid).some((line) => line.includes(shared)))).toEqual([true, false]);

  const exec = openCli(home).start("exec box --", ["sh", "-c", "echo in; exec sleep 999"]);
  await exec.stdout.until("in");
  process.kill(qemu, "SIGKILL");
  expect(await exec.done).toMatchObject({ status: 137, stderr: expect.stringMatching("QEMU was killed by SIGKILL") });
  expect(await box.wait()).toMatchObject({ status: "stopped", problem: expect.stringMatching(/^QEMU was killed/) });

  const again = await runtime.get("box");
  await again.start();
  expect([String(await again.files.read("/tmp/kept")), (await again.info()).problem]).toEqual(["kept", null]);
  process.kill(helpersOf((await again.info()).pid).virtiofsd, "SIGKILL");
  expect((await again.wait()).problem).toMatch(/^virtiofsd, .* was killed by SIGKILL/);
  await expect.poll(() => machinesOf(home)).toEqual([]);
});
