// How limits are to be held, on machines that are only described.
import { expect, test } from "vitest";
import { chooseCgroups, endsAtLogout } from "../../src/box/drivers/namespace/cgroups/choice.ts";
import { positionOf } from "../../src/box/drivers/namespace/cgroups/hierarchies.ts";
import { NO_LIMITS } from "../../src/box/limits/options.ts";

const TOP = "/sys/fs/cgroup";
const SESSION = "/user.slice/user-1000.slice/session-2.scope";
const MANAGER = "/user.slice/user-1000.slice/user@1000.service";
const mount = (point, type, options, root = "/") =>
  `36 27 0:32 ${root} ${point} rw shared:9 - ${type} cgroup ${options}`;

function machine(uid, files, writable = []) {
  const read = (path) => files[path];
  const mayWrite = (path) => writable.some((folder) => path.startsWith(TOP + folder));
  return { uid, read, exists: (path) => read(path) !== undefined, mayWrite };
}

const SYSTEMD = { "/run/systemd/system": "", "/run/user/1000/bus": "" };
const v2 = (own, more = {}) => ({
  "/proc/self/mountinfo": mount(TOP, "cgroup2", "rw,nsdelegate"),
  "/proc/self/cgroup": `0::${own}`,
  [`${TOP}/cgroup.controllers`]: "cpu memory pids",
  [`${TOP}${MANAGER}/cgroup.controllers`]: "cpu memory pids",
  [`${TOP}/own/cgroup.controllers`]: "cpu memory pids",
  ...more,
});
const V1 = {
  "/proc/self/mountinfo": [
    mount(`${TOP}/unified`, "cgroup2", "rw"),
    mount(`${TOP}/cpuset`, "cgroup", "rw,cpuset"),
    mount(`${TOP}/cpu,cpuacct`, "cgroup", "rw,cpu,cpuacct", "/docker/abc"),
    mount(`${TOP}/my\\040memory`, "cgroup", "rw,memory"),
  ].join("\n"),
  "/proc/self/cgroup": "4:memory:/a:b\n3:cpuset:/\n2:cpu,cpuacct:/docker/abc/job\n1:name=systemd:/x\n0::/y",
};
const spec = (limits, more = {}) => ({ limits: { ...NO_LIMITS, ...limits }, mounts: [], user: { uid: 1000 }, ...more });
const BOTH = spec({ memory: 1e8, cpus: 1 });
const SINGLE = { scheme: "single" };

test("a process is found in the tree that has the controller", () => {
  const folderOf = (files, controller) => positionOf(machine(0, files), "self", controller)?.folder;
  expect(["memory", "cpu", "pids"].map((controller) => folderOf(V1, controller))).toEqual([
    `${TOP}/my memory/a:b`,
    `${TOP}/cpu,cpuacct/job`,
    `${TOP}/unified/y`,
  ]);
  expect(folderOf(v2("/own/holdfast-rest"), "cpu")).toBe(`${TOP}/own`);
  expect(folderOf(v2("/../outside"), "cpu")).toBeUndefined();
});

test.each([
  ["root under systemd", machine(0, v2("/own", SYSTEMD), [""]), "system"],
  ["root under systemd, on version 1", machine(0, { ...V1, ...SYSTEMD }, [""]), "system"],
  ["root in a container", machine(0, v2("/"), [""]), "caller"],
  ["a user in a session", machine(1000, v2(SESSION, SYSTEMD), [MANAGER]), "user"],
  ["a user in a desktop's terminal", machine(1000, v2(`${MANAGER}/app.slice/a.scope`, SYSTEMD), [MANAGER]), "user"],
  ["a user in a delegated service", machine(1000, v2("/own", SYSTEMD), ["/own"]), "caller"],
  ["a user who was given cgroups of version 1", machine(1000, V1, [""]), "caller"],
])("the parent for %s", (_, described, parent) => {
  expect(chooseCgroups(described, BOTH, SINGLE)).toEqual({ controllers: ["memory", "cpu"], parent });
});

const lacking = (folder) => ({ ...SYSTEMD, [`${TOP}${folder}/cgroup.controllers`]: "memory pids" });
const SWAPPING = { [`${TOP}/own/memory.max`]: "max", "/proc/meminfo": "SwapTotal:  1024 kB" };

test.each([
  [machine(0, {}), /no cgroup tree with the memory controller.*mount -t cgroup2/],
  [machine(0, v2("/")), /not yours to write to.*--privileged/],
  [machine(1000, v2("/own")), /"\/sys\/fs\/cgroup\/own" is not yours.*chown -R\.$/],
  [machine(1000, { ...V1, ...SYSTEMD }), /unified_cgroup_hierarchy=1/],
  [machine(1000, v2(SESSION, { "/run/systemd/system": "" })), /loginctl enable-linger 1000/],
  [machine(1000, v2(SESSION, lacking(MANAGER))), /processor time: .* cpu controller.*Delegate=cpu memory pids/],
  [machine(1000, v2("/own", lacking("/own")), ["/own"]), /"\+cpu" written to cgroup.subtree_control/],
  [machine(0, v2("/own", lacking("")), [""]), /cgroup_enable=cpu/],
  [machine(0, v2("/own", SWAPPING), [""]), /swapaccount=1/],
])("a refusal names the fix: %#", (described, fix) => {
  expect(() => chooseCgroups(described, BOTH, SINGLE)).toThrow(fix);
});

test("pids needs a cgroup only where commands can be several users", () => {
  const choose = (ids, more) => chooseCgroups(machine(0, v2("/"), [""]), spec({ pids: 9 }, more), ids)?.controllers;
  const [restrictions, many] = [{ fixedUser: true }, { scheme: "shifted" }];
  expect([choose(SINGLE), choose(many, { restrictions })]).toEqual([undefined, undefined]);
  expect([choose(many), choose(many, { restrictions, user: { uid: 0 } })]).toEqual([["pids"], ["pids"]]);
});

test("only a box that is started from outside the user's sessions depends on lingering", () => {
  const users = { "/etc/passwd": "root:x:0:0::/:\nada:x:1000:1000::/:" };
  expect(endsAtLogout(machine(1000, v2(SESSION, users)))).toBe(false);
  expect(endsAtLogout(machine(1000, v2("/system.slice/cron.service", users)))).toBe(true);
  expect(endsAtLogout(machine(1000, v2("/own", { ...users, "/var/lib/systemd/linger/ada": "" })))).toBe(false);
});
