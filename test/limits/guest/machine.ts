// A Debian machine with systemd and its own kernel, under emulation and with no network.
import { execFile } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { DEBIAN, ROOT, writeFiles } from "../../support/machine.ts";

export const KERNEL = join(ROOT, ".cache/kernel");
const USERS = { ada: 1000, bob: 1001 };
const SQLITE = ["libsql", "@libsql/linux-x64-gnu", "@neon-rs/load", "detect-libc"];
const PACKAGE = [
  "dist",
  "entry",
  "package.json",
  "scripts/bundle.cjs",
  ...SQLITE.map((name) => `node_modules/${name}`),
];
const LEFT_OUT = ["dev", "usr/share/doc", "usr/share/man", "usr/share/locale", "usr/share/zoneinfo", "var/lib/dpkg"];
// Each would add seconds to a boot.
const NEEDLESS = [
  "ldconfig",
  "systemd-journal-catalog-update",
  "systemd-binfmt",
  "systemd-sysusers",
  "systemd-random-seed",
];
// What guards a real machine only slows an emulated one. With fixed addresses, QEMU can reuse the code it has translated.
const HASTE = [
  "mitigations=off norandmaps nokaslr init_on_alloc=0 cryptomgr.notests tsc=reliable no_timer_check",
  "initcall_blacklist=ftrace_check_for_weak_functions,trace_eval_init,tracer_init_tracefs,slab_sysfs_init",
];
const UNIT = `[Unit]
Requires=dbus.service systemd-logind.service systemd-user-sessions.service
After=dbus.service systemd-logind.service systemd-user-sessions.service
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate
[Service]
Type=oneshot
ExecStart=/bin/sh -c 'exec sh /holdfast/test/limits/guest/run.sh > /dev/ttyS1 2>&1'
`;

async function run(program, words, options = {}) {
  return (await promisify(execFile)(program, words, { maxBuffer: 2 ** 26, ...options })).stdout;
}

/** `busy` is busy.c, built. Resolves to a function that boots the machine, and gives what its run.sh printed. */
export async function buildGuest(folder, busy) {
  const root = join(folder, "root");
  fs.mkdirSync(root);
  await run("tar", ["-xf", DEBIAN, "-C", root, ...LEFT_OUT.map((path) => `--exclude=./${path}/*`)]);

  writeFiles(root, {
    "etc/systemd/system/trial.service": UNIT,
    "etc/systemd/logind.conf": "[Login]\nUserStopDelaySec=0\n",
    "etc/systemd/system/user@1001.service.d/delegate.conf": "[Service]\nDelegate=\nDelegate=memory pids\n",
    "etc/machine-id": `${"1".repeat(32)}\n`, // with none, it would spend a while on a first boot
    "etc/subuid": "ada:100000:65536\n",
    "etc/subgid": "ada:100000:65536\n",
  });
  for (const [name, id] of Object.entries(USERS)) {
    fs.appendFileSync(join(root, "etc/passwd"), `${name}:*:${id}:${id}::/home/${name}:/bin/sh\n`);
    fs.appendFileSync(join(root, "etc/group"), `${name}:*:${id}:\n`);
    fs.mkdirSync(join(root, "home", name));
    fs.chownSync(join(root, "home", name), id, id);
  }
  const copy = (from, to) => fs.cpSync(from, join(root, to), { recursive: true });
  for (const part of [...PACKAGE, "test/limits/guest"]) copy(join(ROOT, part), `holdfast/${part}`);
  fs.chmodSync(join(root, "holdfast/entry/holdfast.cjs"), 0o755); // as npm would
  fs.symlinkSync("/holdfast/entry/holdfast.cjs", join(root, "usr/local/bin/holdfast"));
  copy(join(ROOT, "deploy/systemd/holdfast.service"), "etc/systemd/system/holdfast.service");
  copy(fs.realpathSync(process.execPath), "usr/bin/node");
  copy(busy, "usr/bin/busy");
  copy(join(KERNEL, "overlay.ko"), "overlay.ko");
  const disk = join(folder, "disk");
  await run("mkfs.ext4", ["-q", "-d", root, disk, "2g"]);

  return async (name, ...kernelWords) => {
    const [log, output] = [join(folder, `${name}.log`), join(folder, `${name}.out`)];
    const words = ["root=/dev/nvme0n1 rw console=ttyS0 quiet panic=-1 init=/lib/systemd/systemd", ...HASTE];
    const masks = NEEDLESS.map((unit) => `systemd.mask=${unit}.service`);
    const options = {
      accel: "tcg",
      cpu: "Nehalem", // the prebuilt SQLite needs SSE 4.1, which the default lacks
      m: "1g",
      nic: "none",
      display: "none",
      kernel: join(KERNEL, "vmlinuz"),
      append: [...words, "systemd.unit=trial.service", ...masks, ...kernelWords].join(" "),
      drive: `file=${disk},format=raw,if=none,id=disk,snapshot=on`,
      device: "nvme,drive=disk,serial=1",
    };
    const flags = Object.entries(options).flatMap(([flag, value]) => [`-${flag}`, value]);
    const ports = [log, output].flatMap((file) => ["-serial", `file:${file}`]);
    const failure = await run("qemu-system-x86_64", ["-nodefaults", "-no-reboot", ...flags, ...ports], {
      timeout: 600_000,
    }).then(() => "", String);
    const read = (file) => fs.readFileSync(file, "utf8").replaceAll("\r", "");
    return read(output) + (failure && `${failure}\n${read(log)}`);
  };
}
