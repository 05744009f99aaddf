// Cgroups of version 2, systemd's delegation and an older kernel, for real. guest/cases.mjs has the assertions,
// and guest/service.mjs those of the gateway's unit.
import { expect, test as testAlways } from "vitest";
import { DEBIAN, isInstalled, isLong, isRoot, tempFolder } from "../support/machine.ts";
import { buildGuest, KERNEL } from "./guest/machine.ts";
import { busyProgram } from "./support.ts";

const passes = (cases) =>
  Object.entries(cases)
    .flatMap(([who, names]) => names.split(" ").map((name) => `${who}: ${name} ok\n`))
    .join("");

const HAS_VERSION_1 = isInstalled("/sys/fs/cgroup/memory");
const NEEDED = ["cc", "mkfs.ext4", "qemu-system-x86_64", DEBIAN, KERNEL];
// Only root can give the guest's files their owners.
const test = testAlways.skipIf(!isRoot || !NEEDED.every(isInstalled));

test(`under systemd, limits hold for root and users${isLong ? ", and boxes outlive the unit" : ""}`, {
  timeout: 900_000,
}, async () => {
  const boot = await buildGuest(tempFolder(), busyProgram());
  // A machine that has version 1 itself tries that in limits.test.ts, at a tenth of the cost.
  const [unified, hybrid] = await Promise.all([
    boot("unified", ...(isLong ? ["holdfast.unit"] : [])),
    !HAS_VERSION_1 && boot("hybrid", "systemd.unified_cgroup_hierarchy=0"),
  ]);
  if (!HAS_VERSION_1) expect.soft(hybrid).toBe(passes({ root: "limits", user: "refusedOnVersion1 pids" }));
  expect(unified).toBe(
    passes({
      root: "limits pause review",
      "user with no manager": "refusedWithNoManager pids",
      user: "limits pause review leaveDetached",
      "user with no cpu controller": "refusedWithNoCpu",
      "user who has logged out": "findDetached",
      "user in a delegated service": "limits",
      "root in a container": "limits",
      ...(isLong && { "the unit": "verify start machineOutOfMemory restart crash stopAndReload journal" }),
      "root where nothing may trace": "pauseBySignal",
    }),
  );
});
