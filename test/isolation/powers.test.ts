// What the root of a box can do to the kernel, its mounts and its keeper.
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { isRoot, openRuntime, tempFolder, tempHome, testWith, writeFiles } from "../support/machine.ts";
import { start } from "../support/programs.ts";
import { failureOf, listen, sh } from "../support/streams.ts";
import { openTerminal } from "../support/terminal.ts";
import { openProbe } from "./probe.ts";

testWith("cc")("a box makes no user namespace, and has no keyctl, io_uring, bpf or modules", async () => {
  const { outside, inside } = await openProbe();
  const unguarded = { unshare: "ok", clone: "ok", clone3: "EINVAL", keyctl: "ok", io_uring: "ok", bpf: "EINVAL" };
  for (const [call, result] of Object.entries(unguarded)) {
    // A kernel may have been built without one of these, or have it switched off.
    expect(call === "unshare" ? [result] : [result, "ENOSYS", "EPERM"], call).toContain(await outside(call));
    expect(await inside(call), call).toBe(call === "clone3" ? "ENOSYS" : "EPERM");
  }
  // No module is ever loaded here: the descriptor is a bad one, which only root gets far enough to be told.
  if (isRoot) expect(["EBADF", "ENOSYS"]).toContain(await outside("module"));
  expect([await inside("module"), await inside("vsock")]).toEqual(["EPERM", "EAFNOSUPPORT"]);
  // Unguarded, these could have the kernel load a module, so they are tried in the box alone.
  expect([await inside("ipsec"), await inside("sctp")]).toEqual(["EPROTONOSUPPORT", "EPROTONOSUPPORT"]);
  expect(await inside("routes")).toBe("ok");
});

testWith("cc", "unshare")("a box cannot write a read-only mount, remount it or take it off", async () => {
  const source = writeFiles(tempFolder(), { file: "original" });
  const mounts = [
    { source, target: "/writable" },
    { source, target: "/locked", mode: "ro" },
  ];
  const { probe, inside, box } = await openProbe({ mounts });
  const unguarded = `mount -o bind,ro ${source} ${source} && ${probe} remount ${source} && ${probe} unmount ${source}`;
  expect((await start(["unshare", "-Urm", ...sh(unguarded)]).done).stdout).toBe("ok\nok\n");
  await box.run(sh("echo changed > /writable/file"), { check: true });

  for (const path of ["/locked", "/usr", "/proc/sys"]) {
    expect([await inside("remount", path), await inside("unmount", path)]).toEqual(["EPERM", "EPERM"]);
  }
  for (const path of ["/locked/file", "/usr/new", "/proc/sys/user/max_user_namespaces"]) {
    expect((await box.run(sh(`echo 1 > ${path}`))).stderr).toContain("Read-only file system");
  }
  expect((await failureOf(box.files.write("/locked/file", "again"))).code).toBe("permission_denied");
  expect(fs.readFileSync(join(source, "file"), "utf8")).toBe("changed\n");
});

testWith("cc")("a box cannot ask Btrfs for a snapshot, which would have the hidden files in it", async () => {
  const { outside, inside } = await openProbe();
  // Outside, each gets as far as a device that does not know it.
  for (const call of ["snapshot", "snapshot-2", "drop-subvolume", "drop-subvolume-2"])
    expect([call, await outside(call), await inside(call)]).toEqual([call, "ENOTTY", "EPERM"]);
  expect(await inside("clone-file")).toBe("EBADF");
});

testWith("cc")("a box cannot type into the caller's terminal", async () => {
  const { probe } = await openProbe();
  const terminal = await openTerminal(tempHome());
  // What is injected shows on the next line. A kernel with dev.tty.legacy_tiocsti off refuses everyone.
  await terminal.enter(`${probe} inject`, /ok\nhost> #$|EIO\nhost>$/);
  await terminal.enter("", /host>$/);

  await terminal.enter(`clear; holdfast run -it -u root -v ${probe}:/probe:ro -- /probe inject`, /EPERM\nhost>$/);
  await terminal.enter("clear; holdfast run -i -- sh -c 'exec 2>&1; echo x > /dev/tty; ls /dev/pts'", /ptmx\nhost>$/);
  expect(terminal.text()).toMatch(/No such device[^\n]*\nptmx/);
});

testWith("cc")("a box cannot trace, limit, slow, signal or look into its keeper", async () => {
  const { inside, box } = await openProbe();
  for (const action of ["limit", "renice", "idle", "pin"]) {
    const sibling = (await box.run(sh("sleep 999 & echo $!"))).stdout.trim();
    expect([action, await inside(action, sibling), await inside(action, "1")]).toEqual([action, "ok", "EPERM"]);
  }
  const traced = await box.run(sh("sleep 999 & exec /probe trace $!"));
  expect([traced.stdout.trim(), await inside("trace", "1")]).toEqual(["ok", "EPERM"]);

  for (const look of ["cat /proc/P/environ", "readlink /proc/P/fd/0", "ls /proc/P/root/", "head -c 1 /proc/P/exe"]) {
    expect((await box.run(sh(look.replace("P", "$$$$")))).exitCode, look).toBe(0);
    expect((await box.run(sh(look.replace("P", "1")))).exitCode, look).not.toBe(0);
  }
  await box.run(sh("for signal in $(seq 64); do kill -$signal 1; done; echo 1000 > /proc/1/oom_score_adj"));
  expect((await box.run(["cat", "/proc/1/oom_score_adj"])).stdout).not.toBe("1000\n");
  expect(await box.info()).toMatchObject({ status: "running", generation: 1 });
});

testWith("cc")("a box cannot hang its keeper on a pipe's lock, and can still send a file", async () => {
  const { outside, inside } = await openProbe();
  for (const call of ["splice", "sendfile"])
    expect([await outside(call), await inside(call)]).toEqual(["ok", "EINVAL"]);
  expect(await inside("sendfile-at")).toBe("ok");
});

testWith("cc")("a tracer cannot keep a command or a box alive past a kill or a timeout", async () => {
  const { box } = await openProbe({ cmd: ["/probe", "hide"], timeoutMs: 3000 });
  const heard = listen((await box.attach()).stdout);
  await box.start();
  expect(await box.wait()).toMatchObject({ timedOut: true, exitCode: 137 });
  await heard.until("traced");

  const process = await (await openProbe()).box.exec(["/probe", "hide"]);
  await listen(process.stdout).until("traced");
  await process.kill("KILL");
  expect((await process.wait()).exitCode).toBe(137);
});

test("a box cannot make its keeper open a path of its choice, or run a second keeper", async () => {
  const box = await (await openRuntime()).create({ user: "root" });
  await box.run(sh("ln -sf /dev/null /dev/ptmx; echo '#!/proc/self/exe serve' > /tmp/trap; chmod +x /tmp/trap"));
  expect((await box.run(["tty"], { tty: true })).stdout).toMatch(/^\/dev\/pts\/0/);
  expect((await box.run(["/tmp/trap"])).stdout).not.toContain("ready");
});

test("a box that kills everything it can leaves its keeper serving", async () => {
  const box = await (await openRuntime()).create({ user: "root" });
  const victim = await box.exec(sh("echo ready; exec sleep 999"));
  await listen(victim.stdout).until("ready");
  await box.run(sh("kill -STOP -1; kill -KILL -1"));
  expect((await victim.wait()).signal).toBe("SIGKILL");
  expect((await box.run(["echo", "still here"])).stdout).toBe("still here\n");
});

testWith("cc")("a box has a cap on processes, and can be entered and stopped at it", async () => {
  const { box } = await openProbe();
  const cap = Number(/Max processes +(\d+)/.exec((await box.run(["cat", "/proc/self/limits"])).stdout)[1]);
  expect(cap).toBeLessThanOrEqual(4096);
  // The mechanism is first seen to hold at a small number, and the probe itself stops just past the cap.
  const small = await box.exec(["bash", "-c", "ulimit -u 20; exec /probe fill 40"]);
  await listen(small.stdout).until(/^1?\d\n$/);
  await small.kill("KILL");

  const filled = listen((await box.exec(["/probe", "fill", String(cap + 100)])).stdout);
  await filled.until(/\n/);
  expect(Number(filled.text)).toBeGreaterThan(cap - 100);
  expect(Number(filled.text)).toBeLessThan(cap);
  expect((await box.run(["echo", "in"])).stdout).toBe("in\n");
  await box.stop();
  expect((await box.info()).status).toBe("stopped");
});

if (isRoot) {
  test("root's box cannot leave a setuid file in a mount", async () => {
    const [runtime, source] = [await openRuntime(), tempFolder()];
    const script = sh("cp /bin/true /mnt/tool; chmod 4755 /mnt/tool");
    expect((await runtime.run(script)).exitCode).toBe(0);
    expect((await runtime.run(script, { mounts: [{ source, target: "/mnt" }] })).exitCode).toBe(1);
    expect(fs.statSync(join(source, "tool")).mode & 0o6000).toBe(0);
  });

  testWith("cc")("root's box with a mount sets setuid bits in its root and volumes, and nowhere else", async () => {
    const source = writeFiles(tempFolder(), { tool: "" });
    const mounts = [
      { source, target: "/mnt" },
      { volume: "data", target: "/data" },
    ];
    const { box, inside, outside } = await openProbe({ mounts });
    await box.run(sh("ln -s /mnt/tool /tmp/link; touch /tmp/roots"), { check: true });
    for (const way of ["chmod", "fchmod", "chmod-proc"]) {
      const own = sh(`for f in /tmp/${way} /data/${way}; do touch $f; /probe ${way} $f; stat -c %a $f; done`);
      expect((await box.run(own)).stdout, way).toBe("ok\n4755\nok\n4755\n");
      for (const path of ["/mnt/tool", "/tmp/link"]) expect(await inside(way, path), way).toBe("EPERM");
      expect((await box.run(["/probe", way, "/tmp/roots"], { user: 500 })).stdout, way).toBe("EPERM\n");
    }
    expect(await outside("chmod-marked", join(writeFiles(tempFolder(), { tool: "" }), "tool"))).toBe("ok");
    expect(await inside("chmod-marked", "/mnt/tool")).toBe("EPERM");
    expect(await inside("chmod-race", "/mnt/tool")).toBe("ok");
    for (const path of ["/tmp/chmod", "/data/chmod"]) await box.run(sh(`ln ${path} /mnt; mv ${path} /mnt`));
    expect(fs.readdirSync(source).sort()).toEqual(["chmod", "tool"]);
    for (const name of fs.readdirSync(source)) expect(fs.statSync(join(source, name)).mode & 0o6000).toBe(0);
  });

  test("root's box runs commands as other users, who cannot write each other's files", async () => {
    const box = await (await openRuntime()).create();
    await box.run(sh("echo 'app:x:500:501::/srv:/bin/sh' >> /etc/passwd"), { check: true });
    const result = await box.run(sh("id -u; id -g; echo $HOME; touch /etc/passwd"), { user: "app" });
    expect(result).toMatchObject({ stdout: "500\n501\n/srv\n", exitCode: 1 });
  });
} else {
  test("an ordinary user's box has one user, and says so", async () => {
    const box = await (await openRuntime()).create({ user: "root" });
    expect((await box.run(["id", "-un"], { user: 0 })).stdout).toBe("root\n");
    expect((await failureOf(box.run(["id"], { user: 500 }))).message).toContain("no such user id");
  });
}
