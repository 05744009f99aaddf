// The sections of a policy that the kernel enforces.
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { isRoot, tempFolder, writeFiles } from "../support/machine.ts";
import { failureOf } from "../support/streams.ts";
import { openBox, openSite } from "./support/world.ts";

const policyWith = (filesystem_policy, more = {}) => ({ version: 1, filesystem_policy, ...more });
const may = async (box, ...scripts) => {
  const statuses = await Promise.all(scripts.map(async (script) => (await box.run(["sh", "-c", script])).exitCode));
  return scripts.filter((_, at) => statuses[at] === 0);
};

test("listed paths can be read or written, and the rest cannot, by commands and file calls alike", async () => {
  const folders = ["ro", "rw", "unlisted"].map((name) => [name, writeFiles(tempFolder(), { file: "x" })]);
  const mounts = folders.map(([name, source]) => ({ source, target: `/mnt/${name}` }));
  const tries = ["ro", "rw", "unlisted"].flatMap((name) => [
    `cat /mnt/${name}/file`,
    `mktemp -p /mnt/${name}`,
    `truncate -s 1 /mnt/${name}/file`,
  ]);
  expect(await may(await openBox({ mounts }), ...tries)).toEqual(tries);

  const box = await openBox({
    mounts,
    policy: policyWith({ read_only: ["/usr", "/mnt/ro"], read_write: ["/mnt/rw", "/made/for/it"] }),
  });
  expect(await may(box, ...tries)).toEqual(["cat /mnt/ro/file", ...tries.slice(3, 6)]);
  const others = [
    "touch /made/for/it/x 2>/dev/null",
    "mkdir /mnt/rw/a && ln /mnt/rw/file /mnt/rw/a/b",
    "cat /etc/passwd",
    "touch /tmp/x",
  ];
  expect(await may(box, ...others)).toEqual(others.slice(0, 2));
  expect(box.warnings).toEqual([expect.stringMatching(/"\/mnt\/unlisted" cannot be reached/)]);
  for (const _ of ["running", "stopped"]) {
    await box.files.write("/mnt/rw/sent", "x");
    expect((await failureOf(box.files.read("/mnt/unlisted/file"))).code).toBe("permission_denied");
    expect((await failureOf(box.files.write("/mnt/ro/sent", "x"))).code).toBe("permission_denied");
    await box.stop();
  }
});

test("a network brings the paths that it needs, and include_workdir the working folder", async () => {
  const box = await openBox({ cwd: "/work", allow: ["a.test"], policy: policyWith({ include_workdir: true }) });
  const tries = ["cat /etc/resolv.conf", "touch /tmp/x", "touch here", "touch /var/tmp/x"];
  expect([await may(box, ...tries), box.warnings]).toEqual([tries.slice(0, 3), []]);
  expect((await box.run(["tty"], { tty: true })).stdout).toMatch(/^\/dev\/pts/);
});

test("a missing path is a warning at best effort, and stops the boot as a hard requirement", async () => {
  const { runtime, warnings } = await openSite();
  const run = (compatibility) =>
    runtime.run(["true"], { policy: policyWith({ read_only: ["/usr", "/gone"] }, { landlock: { compatibility } }) });
  expect([(await run("best_effort")).exitCode, warnings]).toEqual([0, [expect.stringMatching(/"\/gone".*left out/)]]);
  expect(await failureOf(run("hard_requirement"))).toMatchObject({
    code: "boot_failed",
    message: expect.stringMatching(/"\/gone".*hard_requirement/),
  });
});

test("a link where a path is listed grants nothing, and makes nothing", async () => {
  const source = writeFiles(tempFolder(), { "real/file": "" });
  for (const name of ["out", "in"]) symlinkSync("/", join(source, name));
  const policy = policyWith({
    read_only: ["/usr", "/bin", "/work/in"],
    read_write: ["/work/real", "/work/out", "/work/out/made"],
  });
  const box = await openBox({ policy, mounts: [{ source, target: "/work" }] });
  const tries = ["touch /work/real/x", "mktemp -p /tmp", "cat /etc/passwd", "test -e /made"];
  expect(await may(box, ...tries)).toEqual(tries.slice(0, 1));
  expect(box.warnings).toEqual(Array(3).fill(expect.stringMatching(/"\/work\/.* symbolic link/)));
});

test("paths are fixed for a generation: added ones wait for the next, and none can be taken away", async () => {
  const box = await openBox({ policy: policyWith({ read_only: ["/usr"], read_write: ["/a"] }) });
  await box.setPolicy(policyWith({ read_only: ["/usr"], read_write: ["/a", "/tmp"] }));
  expect([await may(box, "touch /tmp/x"), box.warnings]).toEqual([[], [expect.stringMatching(/next start/)]]);
  const narrower = policyWith({ read_only: ["/usr"], read_write: ["/tmp"] });
  expect((await failureOf(box.setPolicy(narrower))).message).toMatch(/read_write.*stop the box/);
  await box.stop();
  await box.setPolicy(narrower);
  expect(await may(box, "touch /tmp/x", "touch /a/x")).toEqual(["touch /tmp/x"]);
});

test("the policy's user and group are made, and nothing runs as another", async () => {
  const box = await openBox({ policy: { version: 1, process: { run_as_user: "1234", run_as_group: "4321" } } });
  expect(await box.sh("id -u; id -g; id -un; touch ~/x && pwd")).toBe("1234\n4321\nsandbox\n/sandbox");
  expect((await failureOf(box.run(["id"], { user: "root" }))).code).toBe("permission_denied");
  const policy = { version: 1, process: { run_as_user: "sandbox" } };
  expect((await failureOf(box.runtime.create({ policy, user: "root" }))).message).toMatch(/names the box's user/);
  const plain = await openBox({});
  expect(await plain.sh("grep NoNewPrivs /proc/self/status")).toMatch(isRoot ? /0$/ : /\d$/);
});
