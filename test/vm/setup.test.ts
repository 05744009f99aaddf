import * as fs from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { isRoot, ROOT, tempFolder, writeFiles } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";
import { compiled, equip, GUEST, test } from "./rig.ts";

const KERNEL = join(ROOT, ".cache/kernel/package");
const NO_QEMU = { env: { HOLDFAST_QEMU: "/nowhere/qemu" } };

function findingsOf({ stdout }) {
  const findings = JSON.parse(stdout).findings.filter(({ subject }) => subject.startsWith("vm"));
  return Object.fromEntries(findings.map(({ subject, status, detail }) => [subject, `${status}: ${detail}`]));
}

test("what is missing is named, by doctor and by a run, and no box is left", async () => {
  const cli = openCli();
  const diagnosis = await cli.with(NO_QEMU, "doctor --json");
  expect([diagnosis.status, findingsOf(diagnosis)]).toEqual([
    0,
    {
      "vm: QEMU": expect.stringMatching(/^note: HOLDFAST_QEMU names "\/nowhere\/qemu"/),
      "vm: virtiofsd": expect.stringMatching(/^ok: \/usr\/lib/),
      "vm: kernel": expect.stringMatching(/^note: .*`holdfast vm setup`/),
      "vm: KVM": expect.stringMatching(/^note: .*emulation/),
    },
  ]);
  for (const [options, words, told] of [
    [{}, "--driver vm", "holdfast vm setup"],
    [NO_QEMU, "--driver vm", "HOLDFAST_QEMU"],
    [{}, "--accel tcg", 'Choose the driver "vm" too'],
    [{}, "--driver vm --accel fast", '"kvm", "tcg"'],
  ]) {
    const refused = await cli.with(options, `create ${words}`);
    expect(refused).toMatchObject({ status: 125, stderr: expect.stringContaining(told) });
  }
  expect(await cli.json("ls --json")).toEqual([]);
});

test("a record that is damaged, or from a newer release, is refused by name", async () => {
  const cli = openCli(await equip());
  const record = JSON.parse(fs.readFileSync(join(GUEST, "guest.json"), "utf8"));
  for (const [change, told] of [
    [{ files: "../.." }, "is damaged"],
    [{ version: 2 }, "newer Holdfast"],
  ]) {
    fs.writeFileSync(join(cli.home, "vm/guest.json"), JSON.stringify({ ...record, ...change }));
    expect((await cli("create --driver vm")).stderr).toContain(told);
  }
});

test("a file that is no kernel is refused, and the one that was there stays", async () => {
  const [cli, folder] = [openCli(await equip()), writeFiles(tempFolder(), { vmlinuz: "text", "bad.deb": "text" })];
  const before = fs.readdirSync(join(cli.home, "vm"));
  for (const [path, told] of Object.entries({
    vmlinuz: "is not an x86 kernel",
    "bad.deb": "dpkg-deb failed",
    missing: "no such file",
    ".": "has no boot/vmlinuz",
  })) {
    const refused = await cli(`vm setup --kernel ${join(folder, path)}`);
    expect(refused).toMatchObject({ status: 125, stderr: expect.stringContaining(told) });
  }
  expect(fs.readdirSync(join(cli.home, "vm"))).toEqual(before);
});

/** The machine's QEMU under another prefix, behind a program that refuses `microvm`. */
function qemuWithoutMicrovm() {
  const prefix = tempFolder();
  for (const folder of ["bin", "lib", "share"]) fs.mkdirSync(join(prefix, folder));
  for (const path of ["lib/x86_64-linux-gnu", "share/qemu", "share/seabios"])
    fs.symlinkSync(join("/usr", path), join(prefix, path));
  fs.copyFileSync("/usr/bin/qemu-system-x86_64", join(prefix, "lib/qemu"));
  fs.writeFileSync(join(prefix, "bin/qemu"), compiled("no-microvm.c"), { mode: 0o755 });
  return { env: { HOLDFAST_QEMU: join(prefix, "bin/qemu") } };
}

// Only root's `npm test` has the package.
if (isRoot) {
  test("a kernel that is named is set up, on q35 if microvm fails, and doctor then tries a box", async () => {
    const [cli, options] = [openCli(), qemuWithoutMicrovm()];
    const refused = await cli.with(options, `vm setup --board microvm --kernel ${KERNEL}`);
    expect(refused).toMatchObject({ status: 125, stderr: expect.stringMatching(/not kept.*On microvm.*No microvm/s) });
    const { stdout, stderr } = await cli.with(options, `vm setup --json --kernel ${KERNEL}`);
    expect(stderr).toMatch(/QEMU's microvm\n.*QEMU's q35\n$/);
    expect(JSON.parse(stdout)).toEqual({ release: expect.stringMatching(/^\d+\.\d+/), board: "q35", accel: "tcg" });
    expect(findingsOf(await cli("doctor --json")).vm).toMatch(/^ok/);
  });
}

/** In a /dev of its own, so that the machine's KVM is never touched. `kvm` is shell that may make a stand-in. */
async function runWithDev(kvm, words) {
  const [cli, dev] = [openCli(await equip()), tempFolder()];
  const inside = `mount -t tmpfs -o mode=755 dev ${dev}
    for name in null zero full random urandom tty; do touch ${dev}/$name; mount --bind /dev/$name ${dev}/$name; done
    mount --move ${dev} /dev; ${kvm}; unset HOLDFAST_ACCEL; "$CLI" run --driver vm ${words} -- echo ran`;
  return cli.shell(`unshare --mount sh -ec '${inside}'`);
}

if (isRoot) {
  test("with no KVM it says that it emulates, unless KVM was asked for", async () => {
    expect(await runWithDev("true", "")).toMatchObject({
      stdout: "ran\n",
      stderr: expect.stringMatching(/warning: The virtual machine is emulated.*has no \/dev\/kvm/),
    });
    const refused = await runWithDev("true", "--accel kvm");
    expect(refused).toMatchObject({ status: 125, stderr: expect.stringContaining("KVM was asked for") });
  });

  test("a /dev/kvm that only root may open reaches QEMU", async () => {
    // It is /dev/null by another name, so QEMU opens it and then fails at its first question.
    const { stderr } = await runWithDev("mknod -m 600 /dev/kvm c 1 3", "");
    expect(stderr).toMatch(/QEMU exited with 1.*failed to initialize kvm: Inappropriate ioctl/s);
  });
}
