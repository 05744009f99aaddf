// Decisions about machines that this one cannot be made into.
import { constants } from "node:os";
import fc from "fast-check";
import { expect, test } from "vitest";
import { explainFailure } from "../../src/box/drivers/namespace/advice.ts";
import { chooseIdScheme, mountIdMap } from "../../src/box/drivers/namespace/ids.ts";
import { BOX_IDS, SHIFTED_BASE } from "../../src/keeper/id-map.ts";

const HEALTHY = {
  home: "/home/some one/.local/share/holdfast",
  kernel: "6.8.0-45-generic",
  isRoot: false,
  ids: "single",
  maxUserNamespaces: 1000,
  unprivilegedCloneOff: false,
  appArmorRestricts: false,
  inContainer: false,
  inBox: false,
  homeIsNoexec: false,
};

test.each([
  [
    { appArmorRestricts: true },
    "map user ids",
    "EACCES",
    /"\/home\/some one\/\S*\/bin\/keeper-\*".*userns.*apparmor_parser/s,
  ],
  [{ inContainer: true }, "create namespaces", "EPERM", /inside Docker.*seccomp=unconfined/s],
  [{ inContainer: true }, "mount /proc", "EPERM", /systempaths=unconfined/],
  [{ kernel: "5.4.0-150-generic" }, "close descriptors", "ENOSYS", /5\.4\.0.*need 5\.15/],
  [{ unprivilegedCloneOff: true }, "create namespaces", "EPERM", /kernel\.unprivileged_userns_clone=1/],
  [{ maxUserNamespaces: null }, "create namespaces", "EINVAL", /CONFIG_USER_NS/],
  [{ inContainer: true, appArmorRestricts: true }, "make the box's folder", "ENOSPC", /^[^\n]*Free some space[^\n]*$/],
  [{ kernel: "5.15.0" }, "create namespaces", "ENOSPC", /too many namespaces/],
])("with %j, a failure to %s gets its own fix", (facts, step, error, advice) => {
  expect(explainFailure(step, constants.errno[error], { ...HEALTHY, ...facts })).toMatch(advice);
});

test("the machine's root never becomes a box's", () => {
  const scheme = (uid, machineRoot, map) => chooseIdScheme({ uid, machineRoot, uidMap: map, gidMap: map });
  expect(scheme(0, 0, "         0          0 4294967295")).toBe("shifted");
  expect(scheme(1000, 0, "0 0 4294967295")).toBe("single");
  expect(scheme(0, 65534, "0 1000 1\n1 100000 65536")).toBe("single");
  expect(scheme(65534, 65534, "0 1000 1\n1 100000 65536")).toBe("single");
  for (const uid of [0, 1000, 65534]) expect(scheme(uid, uid, `${uid} 0 1`)).toBe("none");
  expect([scheme(0, 0, "0 0 65536"), scheme(0, 0, "")]).toEqual(["none", "none"]);
});

test("a mount's id map takes the owner to the user, and no two ids to one", () => {
  const id = fc.oneof(fc.nat(3), fc.nat(BOX_IDS - 1), fc.constant(BOX_IDS - 1));
  fc.assert(
    fc.property(fc.oneof(id, fc.integer({ min: BOX_IDS, max: 2 ** 31 })), id, (owner, user) => {
      const ranges = mountIdMap(owner, user)
        .trim()
        .split("\n")
        .map((line) => line.split(" ").map(Number));
      expect(ranges).toContainEqual([owner, SHIFTED_BASE + user, 1]);
      expect(ranges.reduce((sum, [, , count]) => sum + count, 0)).toBe(BOX_IDS);
      for (const side of [0, 1]) {
        const sorted = ranges.toSorted((a, b) => a[side] - b[side]);
        expect(sorted.slice(1).every((range, index) => sorted[index][side] + sorted[index][2] <= range[side])).toBe(
          true,
        );
      }
    }),
  );
});
