// Parts of Debian that the tests and the benchmarks need. They are fetched once, so that no test goes to a mirror.
import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { ROOT } from "./project.js";

const CACHE = join(ROOT, ".cache");
const TO_BOOT = "systemd,dbus,dbus-user-session,libpam-systemd,libstdc++6,kmod,uidmap";

/** `script` makes "$0" in an empty folder. Returns whether the cache has that name now. */
function provide(name, script) {
  if (fs.existsSync(join(CACHE, name))) return true;
  fs.mkdirSync(CACHE, { recursive: true });
  const cwd = fs.mkdtempSync(join(CACHE, "draft-"));
  fs.chmodSync(cwd, 0o755);
  const { status } = spawnSync("sh", ["-ec", script, name], { cwd, stdio: ["ignore", 2, 2] });
  if (status === 0) fs.renameSync(join(cwd, name), join(CACHE, name));
  fs.rmSync(cwd, { recursive: true });
  return status === 0;
}

/** .cache/debian.tar: a root with apt and sudo, which can also boot. Its mounts stay in a namespace of its own. */
export function provideDebian() {
  const options = `--quiet --mode=unshare --variant=apt --include=sudo,ca-certificates,${TO_BOOT} --format=tar`;
  return provide("debian.tar", `mmdebstrap ${options} bookworm > "$0"`);
}

/** .cache/guest: a home in which `holdfast vm setup` has fetched a kernel. It needs the build. */
export function provideGuest() {
  const holdfast = `HOLDFAST_HOME="$0" HOLDFAST_ACCEL=tcg "${process.execPath}" "${ROOT}/entry/holdfast.cjs"`;
  return provide("guest", `${holdfast} vm setup --fetch || { apt-get update -qq; ${holdfast} vm setup --fetch; }`);
}

/** .cache/kernel: a stock kernel's package, unpacked and never installed, with its image and its module for overlays. */
export function provideKernel() {
  return provide(
    "kernel",
    `package() { apt-cache depends linux-image-cloud-amd64 2>&- | grep -om1 'linux-image-[0-9].*'; }
     name=$(package) || { apt-get update -qq; name=$(package); }
     apt-get download -qq -o APT::Sandbox::User=root "$name"
     mkdir "$0"
     dpkg -x ./*.deb "$0/package"
     ln "$0"/package/boot/vmlinuz-* "$0/vmlinuz"
     ln $(find "$0/package" -name overlay.ko) "$0"`,
  );
}
