import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { isRoot, parentOf, tempFolder, tempHome, testWith } from "../support/machine.ts";
import { CLI, start } from "../support/programs.ts";
import { failureOf, sh } from "../support/streams.ts";
import { archiveOf, mounting, openVolumes } from "./support.ts";

const MIB = 1024 * 1024;
// Bounded, in case the limit is not.
const fill = (path) => `head -c 100M /dev/zero 2>&1 > ${path} | grep -o "No space"; stat -c %s ${path}`;

function expectFilled(stdout, bytes) {
  const [said, size] = stdout.split("\n");
  expect(said).toBe("No space");
  expect(size / bytes).toSatisfy((share) => share > 0.95 && share <= 1);
}

function loopDevicesOf(home) {
  const backing = (device) => {
    try {
      return fs.readFileSync(`/sys/block/${device}/loop/backing_file`, "utf8");
    } catch {
      return "";
    }
  };
  return fs.readdirSync("/sys/block").filter((device) => backing(device).startsWith(home));
}

function hostBytes(path) {
  return fs.statSync(path).blocks * 512;
}

if (!isRoot) {
  test("an ordinary user is refused a size, with the fix, and nothing is left", async () => {
    const { runtime, volumes, stored, home } = await openVolumes();
    const attempts = [
      runtime.create({ limits: { disk: "1g" } }),
      volumes.create("data", { size: "1g" }),
      volumes.import("other", archiveOf(["file"]), { size: "1g" }),
    ];
    for (const error of await Promise.all(attempts.map(failureOf))) {
      expect(error).toMatchObject({ code: "unsupported", message: expect.stringContaining("Run Holdfast as root") });
    }
    expect([await runtime.list(), stored(), fs.readdirSync(join(home, "boxes"))]).toEqual([[], [], []]);
  });
} else {
  const testDisks = testWith("mkfs.ext4");

  testDisks("a box that fills its disk gets ENOSPC and lives on, and its neighbour has room", async () => {
    const { runtime, home } = await openVolumes();
    const box = await runtime.create({ limits: { disk: "16m" } });
    expectFilled((await box.run(sh(`echo kept > /note; ${fill("/tmp/fill")}`))).stdout, 16 * MIB);
    await box.run(sh("for n in $(seq 500); do mkdir /tmp/$n || break; done"));
    expect((await runtime.run(sh(fill("/tmp/fill")))).stdout).toBe(`${100 * MIB}\n`);
    expect(fs.readFileSync("/proc/self/mountinfo", "utf8")).not.toContain(home);

    await box.stop();
    const copy = join(tempFolder(), "note");
    await box.files.download("/note", copy);
    expect(fs.readFileSync(copy, "utf8")).toBe("kept\n");
    await box.start();
    await box.restart();
    expect(await box.run(sh("rm /tmp/fill && echo room > /again && cat /again"))).toMatchObject({ stdout: "room\n" });
    await box.remove({ force: true });
    expect(fs.readdirSync(join(home, "boxes"))).toEqual([]);
    await expect.poll(() => loopDevicesOf(home)).toEqual([]);
  });

  testDisks("a large disk takes little of the host, and gives back what is deleted", async () => {
    const { runtime, home } = await openVolumes();
    const box = await runtime.create({ limits: { disk: "100g" } });
    const image = join(home, "boxes", box.id, "disk");
    expect(hostBytes(image)).toBeLessThan(4 * MIB);
    await box.run(sh("head -c 40M /dev/zero > /file; sync /file"), { check: true });
    expect(hostBytes(image)).toBeGreaterThan(40 * MIB);
    await box.run(sh("rm /file; sync -f /"), { check: true });
    await expect.poll(() => hostBytes(image)).toBeLessThan(8 * MIB);
  });

  testDisks("boxes share a sized volume, on one loop device that goes when they are killed", async () => {
    const { runtime, volumes, home, inVolume } = await openVolumes();
    expect(await volumes.create("data", { size: "16m" })).toMatchObject({ size: 16 * MIB });
    const boxes = await Promise.all([0, 1, 2].map(() => runtime.create(mounting("data", { user: "500" }))));
    await Promise.all(boxes.map((box) => box.start()));
    expect(loopDevicesOf(home)).toHaveLength(1);
    expect((await boxes[0].run(sh("ls -A /data; echo shared > /data/note"))).stdout).toBe("");
    expectFilled((await boxes[1].run(sh(fill("/data/fill")))).stdout, 16 * MIB);
    expect((await boxes[2].run(sh("cat /data/note; rm /data/fill"))).stdout).toBe("shared\n");

    for (const box of boxes) process.kill(parentOf((await box.info()).pid), "SIGKILL");
    await expect.poll(() => loopDevicesOf(home)).toEqual([]);
    expect(await inVolume("data", "cat note; seq 3000 | xargs touch; ls | wc -l")).toBe("shared\n3001\n");
  });

  testDisks("an import takes a size or keeps the volume's, and one that does not fit changes nothing", async () => {
    const { volumes, inVolume, copy, stored } = await openVolumes();
    await volumes.create("small", { size: "8m" });
    const large = [{ path: "large", contents: Buffer.alloc(9 * MIB, 1) }];
    expect(await failureOf(volumes.import("small", archiveOf(large)))).toMatchObject({
      code: "limit_exceeded",
      message: expect.stringMatching(/8 MiB.*larger size/),
    });
    expect([stored("small").length, await inVolume("small", "ls -A")]).toEqual([2, ""]);
    expect((await failureOf(volumes.create("small", { size: "16m" }))).code).toBe("already_exists");

    expect(await volumes.import("roomy", archiveOf(large), { size: "16m" })).toMatchObject({ size: 16 * MIB });
    expect(await inVolume("roomy", "ls -A; rm large; echo kept > note", { user: "500" })).toBe("large\n");
    expect(await copy("roomy", "small")).toMatchObject({ size: 8 * MIB });
    expect(await inVolume("small", "ls -A; stat -c %u note")).toBe("note\n500\n");
  });

  testWith("unshare", "mkfs.ext4").each([
    ["no loop devices", "mount -t tmpfs none /dev; mknod -m 666 /dev/null c 1 3", /modprobe loop/],
    ["loop devices that do not work", "mount --bind /dev/null /dev/loop-control", /trial mount failed/],
    ["no mkfs.ext4", 'mount -t tmpfs none "$(realpath /usr/sbin)"', /install e2fsprogs/],
  ])("with %s a size is refused with the fix, and nothing is left", async (_, setUp, fix) => {
    const home = tempHome();
    const script = `${setUp}; "$0" create --disk 1g; "$0" volume create --size 1g data; "$0" ls -q`;
    const { stdout, stderr } = await start(["unshare", "-m", "sh", "-c", script, CLI], { env: { HOLDFAST_HOME: home } })
      .done;
    expect(stderr.trim().split("\n")).toEqual([expect.stringMatching(fix), expect.stringMatching(fix)]);
    expect([stdout, ...["boxes", "volumes"].flatMap((name) => fs.readdirSync(join(home, name)))]).toEqual([""]);
  });
}
