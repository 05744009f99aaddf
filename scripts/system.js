// What the tests and the benchmarks need of the machine: its packages, and an ordinary user to run as.
import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { isInstalled, ROOT, run } from "./project.js";

export const isRoot = process.geteuid?.() === 0;
const NOBODY = 65534;
// Above what useradd hands out, and below root's boxes.
const FIRST_SUBORDINATE_ID = 0x60000000;
// The cache is copied part by part: Kubernetes' programs are 700 MB, and only root runs them.
const NOT_COPIED = [".git", ".cache", ".cache/kubernetes", ".cache/cluster"];

/** Debian's names for them, by a program that each brings. */
const PACKAGES = {
  cc: ["gcc", "libc6-dev"],
  "clang-14": ["clang-14", "libclang-rt-14-dev"],
  "llvm-symbolizer-14": ["llvm-14"],
  make: ["make"],
  git: ["git"],
  python3: ["python3", "python3-venv"],
  pip: ["python3-pip"],
  unshare: ["util-linux"],
  ip: ["iproute2"],
  curl: ["curl"],
  openssl: ["openssl"],
  go: ["golang-go"],
  socat: ["socat"],
  time: ["time"],
  rg: ["ripgrep"],
  bwrap: ["bubblewrap"],
  "musl-gcc": ["musl-tools"],
  "aarch64-linux-gnu-gcc": ["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"],
  "qemu-aarch64": ["qemu-user"],
  "qemu-system-x86_64": ["qemu-system-x86"],
  "docker-registry": ["docker-registry"],
  buildah: ["buildah"],
  umoci: ["umoci"],
  skopeo: ["skopeo"],
  runc: ["runc"],
  mmdebstrap: ["mmdebstrap"],
  busybox: ["busybox-static"],
  newuidmap: ["uidmap"],
  htpasswd: ["apache2-utils"],
  chromium: ["chromium"],
  "chromium-headless-shell": ["chromium-headless-shell"],
  psql: ["postgresql-client"],
  pg_createcluster: ["postgresql"],
  "ssh-agent": ["openssh-client"],
  sshd: ["openssh-server"],
  fish: ["fish"],
  tcsh: ["tcsh"],
  zsh: ["zsh"],
  vim: ["vim"],
  htop: ["htop"],
  rsync: ["rsync"],
  zstd: ["zstd"],
  getfattr: ["attr"],
  "mkfs.ext4": ["e2fsprogs"],
  // Neither of these starts a daemon or loads a rule until it is given a configuration.
  stunnel: ["stunnel4"],
  nft: ["nftables"],
};

/** These count only as modules of the system's own Python. */
const PYTHON_MODULES = { python3: "ensurepip", pip: "pip" };

function isThere(program) {
  const module = PYTHON_MODULES[program];
  return module ? spawnSync("/usr/bin/python3", ["-c", `import ${module}`]).status === 0 : isInstalled(program);
}

/** Installs what is missing if this is root. Returns the packages that are missing still. */
export function providePackages(programs) {
  const missing = () => programs.filter((program) => !isThere(program)).flatMap((program) => PACKAGES[program]);
  if (missing().length > 0 && isRoot && isInstalled("apt-get")) {
    const env = { ...process.env, DEBIAN_FRONTEND: "noninteractive" };
    run("apt-get", ["update", "-qq"], { env });
    run("apt-get", ["install", "-qq", "--no-install-recommends", ...missing()], { env });
  }
  return missing();
}

/** What starts a command in a network namespace with its own addresses and resolver, and no way out. */
export function inOwnNetwork(asRoot) {
  const unshare = ["unshare", "--net", "--mount", ...(asRoot ? [] : ["--map-current-user", "--keep-caps"])];
  return [...unshare, "sh", "test/network/support/enter.sh"];
}

/** For root: the same with a PID namespace too, made ready for the cluster of test/kubernetes. */
export function inClusterNamespaces() {
  const unshare = ["unshare", "--net", "--mount", "--pid", "--kill-child", "--mount-proc"];
  return [...unshare, "sh", "test/network/support/enter.sh", "sh", "test/kubernetes/cluster/enter.sh"];
}

/** For root: what starts a command as the ordinary user, who has subordinate ids in a mount namespace of its own. */
export function withSubordinateIds() {
  const ranges = join(scratchFolder(), "ranges");
  fs.writeFileSync(ranges, `${NOBODY}:${FIRST_SUBORDINATE_ID}:65536\n`);
  const script = `for file in /etc/subuid /etc/subgid; do mount --bind "$0" $file; done; exec "$@"`;
  const asUser = ["setpriv", `--reuid=${NOBODY}`, `--regid=${NOBODY}`, "--clear-groups"];
  return ["unshare", "--mount", "sh", "-ec", script, ranges, ...asUser];
}

const scratchFolders = [];
process.on("exit", () => {
  for (const folder of scratchFolders) fs.rmSync(folder, { recursive: true, force: true });
});

export function scratchFolder() {
  const folder = fs.mkdtempSync(join(tmpdir(), "holdfast-"));
  scratchFolders.push(folder);
  fs.chmodSync(folder, 0o755);
  return folder;
}

/** For root: how to run Node as an ordinary user, in a copy of the project, since that user may not reach this one. */
export function ordinaryUser() {
  const home = scratchFolder();
  const cwd = join(home, "project");
  fs.mkdirSync(cwd);
  const cached = fs.existsSync(join(ROOT, ".cache")) ? fs.readdirSync(join(ROOT, ".cache")) : [];
  const parts = [...fs.readdirSync(ROOT), ...cached.map((name) => `.cache/${name}`)];
  run("cp", ["-a", "--parents", ...parts.filter((part) => !NOT_COPIED.includes(part)), cwd]);

  let node = process.execPath;
  if (spawnSync(node, ["-v"], { uid: NOBODY, gid: NOBODY, cwd: "/" }).status !== 0) {
    const prefix = join(home, `node-${process.version}`);
    run("cp", ["-a", dirname(dirname(node)), prefix]);
    node = join(prefix, "bin/node");
  }
  run("chown", ["-hR", `${NOBODY}:${NOBODY}`, home]);
  const env = {
    HOME: home,
    PATH: `${dirname(node)}:/usr/local/bin:/usr/bin:/bin`,
    LANG: "C.UTF-8",
    CI: process.env.CI,
    NO_COLOR: process.env.NO_COLOR,
  };
  return { node, options: { uid: NOBODY, gid: NOBODY, cwd, env } };
}
