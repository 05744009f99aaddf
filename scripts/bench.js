// npm run bench [-- CASE…]: measures as this user, and as an ordinary user too if this is root.
import { provideDebian, provideGuest } from "./debian.js";
import { provideKubernetes } from "./kubernetes.js";
import { build, installDependencies, installPrograms, run } from "./project.js";
import { inClusterNamespaces, inOwnNetwork, isRoot, ordinaryUser, providePackages } from "./system.js";

const NEEDED = [
  "cc",
  "musl-gcc",
  "bwrap",
  "python3",
  "unshare",
  "ip",
  "curl",
  "openssl",
  "socat",
  "rg",
  "git",
  "docker-registry",
  "skopeo",
  "umoci",
  "mmdebstrap",
  "time",
  "sshd",
  "chromium",
  "psql",
  "pg_createcluster",
  ...(process.arch === "x64" ? ["qemu-system-x86_64", "busybox"] : []),
];

installDependencies();
installDependencies("bench/peer");
installPrograms();
const missing = providePackages(NEEDED).filter((name) => name !== "musl-tools");
if (missing.length > 0) {
  console.error(`The benchmarks need: sudo apt-get install ${missing.join(" ")}`);
  process.exit(1);
}
if (!provideDebian())
  console.error("The cases image, pull and fork will fail: mmdebstrap needs root or subordinate ids.");
build();
if (process.arch === "x64" && !provideGuest()) console.error("The cases of the vm driver will fail: it has no kernel.");

const cases = process.argv.slice(2);

function measure(asRoot, { node = process.execPath, options = {} } = {}) {
  run(node, ["bench/main.js", ...cases], { ...options, stdio: "inherit" });
  const [launcher, ...words] = inOwnNetwork(asRoot);
  run(launcher, [...words, node, "bench/network/main.js", ...cases], { ...options, stdio: "inherit" });
}

function measureCluster() {
  if (!isRoot || providePackages(["runc", "nft", "stunnel"]).length > 0 || !provideKubernetes())
    return console.error("The case kubernetes needs root, and micromamba to fetch its programs.");
  const [launcher, ...words] = inClusterNamespaces();
  run(launcher, [...words, process.execPath, "bench/kubernetes/main.js"], { stdio: "inherit" });
}

if (cases.join() !== "kubernetes") {
  measure(isRoot);
  if (isRoot) measure(false, ordinaryUser());
}
// Only when it is named, since a thousand Pods take much of a machine.
if (cases.includes("kubernetes")) measureCluster();
