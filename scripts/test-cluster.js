// npm run test:cluster [-- VITEST ARGUMENTS]: the image and the chart under a real kubelet and containerd. Those run in
// an emulated machine, never on this one, and the whole cluster is in namespaces that have no way out.
import { spawnSync } from "node:child_process";
import { provideNodeRoot } from "../test/cluster/parts/debian.js";
import { provideBusyboxImage, provideHoldfastImage } from "../test/cluster/parts/images.js";
import { provideKernel } from "./debian.js";
import { provideKubernetes } from "./kubernetes.js";
import { build, installDependencies, ROOT } from "./project.js";
import { inClusterNamespaces, isRoot, providePackages, scratchFolder } from "./system.js";

const NEEDED = [
  "qemu-system-x86_64",
  "buildah",
  "mmdebstrap",
  "docker-registry",
  "busybox",
  "mkfs.ext4",
  "unshare",
  "ip",
  "openssl",
];

function refuse(need) {
  console.error(`npm run test:cluster needs ${need}.`);
  process.exit(1);
}

if (process.platform !== "linux" || process.arch !== "x64") refuse("Linux on x86-64");
installDependencies();
const missing = providePackages(NEEDED);
if (missing.length > 0) refuse(`root, and these packages: sudo apt-get install ${missing.join(" ")}`);
if (!isRoot) refuse("root, to build the image and to make the guest's network");
if (!provideKubernetes()) refuse("micromamba, to fetch Kubernetes' programs from conda-forge");
if (!provideKernel()) refuse("Debian's package linux-image-cloud-amd64, which apt could not fetch");
build();

const parts = { root: provideNodeRoot(), images: [provideBusyboxImage(), provideHoldfastImage()] };
const vitest = ["node_modules/vitest/vitest.mjs", "run", "--config=test/cluster/vitest.config.js"];
const [program, ...words] = [...inClusterNamespaces(), process.execPath, ...vitest, ...process.argv.slice(2)];
// The guest's disk goes with this folder, however the run ends.
const env = { ...process.env, TMPDIR: scratchFolder(), HOLDFAST_TEST_PARTS: JSON.stringify(parts) };
process.exitCode = spawnSync(program, words, { cwd: ROOT, stdio: "inherit", env }).status ?? 1;
