// npm test [-- VITEST ARGUMENTS]: sets the machine up, and runs the suites as this user, as an ordinary user if this
// is root, and against a keeper built with sanitizers. With arguments it runs only the first of those, or the one
// that a first argument of --as-user or --sanitized names. With --long it adds the few cases that CI has no time for.
import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { provideDebian, provideGuest, provideKernel } from "./debian.js";
import { provideKubernetes } from "./kubernetes.js";
import { build, installDependencies, installPrograms, isInstalled, ROOT, run } from "./project.js";
import {
  inClusterNamespaces,
  inOwnNetwork,
  isRoot,
  ordinaryUser,
  providePackages,
  scratchFolder,
  withSubordinateIds,
} from "./system.js";

const CROSS = process.arch === "x64" ? ["aarch64-linux-gnu-gcc", "qemu-aarch64", "qemu-system-x86_64"] : [];
const FOR_IMAGES = [
  "docker-registry",
  "umoci",
  "skopeo",
  "runc",
  "mmdebstrap",
  "busybox",
  "newuidmap",
  "htpasswd",
  "zstd",
  "getfattr",
  "mkfs.ext4",
];
const FOR_CLUSTER = ["nft", "stunnel"];
const NEEDED = [
  "cc",
  "musl-gcc",
  "make",
  "git",
  "python3",
  "pip",
  "unshare",
  "ip",
  "curl",
  "openssl",
  "go",
  "ssh-agent",
  "sshd",
  "fish",
  "tcsh",
  "zsh",
  "vim",
  "htop",
  "rsync",
  "chromium",
  "chromium-headless-shell",
  "psql",
  "pg_createcluster",
  ...CROSS,
  ...FOR_IMAGES,
  ...FOR_CLUSTER,
];
const SANITIZED_SUITES = [
  "test/contract/namespace",
  "test/keeper/protocol",
  "test/cli/cp",
  "test/cli/terminal",
  "test/trees/confinement",
  "test/trees/trees",
  "test/trees/unpack",
  "test/limits/pause",
  "test/limits/freeze",
  "test/limits/limits",
  "test/isolation/powers",
  "test/isolation/guards",
  "test/ssh/workers",
  "test/hosts/relay",
  "test/vm/lies",
  "test/vm/takeover",
];
const SANITIZED_NETWORK_SUITES = [
  ...["ways-round", "changes", "supervisor", "keeper", "paths"].map((name) => `test/network/${name}`),
  "test/e2b/files",
];
const SANITIZED_KUBERNETES_SUITES = ["test/kubernetes/network"];
// Nothing in these depends on who runs them, beyond what other suites try as both users.
const ONCE_ONLY = [
  "test/install.test.ts",
  "test/{house-rules,source}.test.ts",
  "test/cli/{commands,completion,slips,terminal}.test.ts",
  "test/surface/**",
  "test/backup/!(new-machine).test.ts",
  "test/project/file.test.ts",
  "test/headless/!(boxes|own-files).test.ts",
  "test/unit/!(machine).test.ts",
  "test/network/{agents,clients,commands,gateway,github,reference,secrets,supervisor,tools,vm,workbench}.test.ts",
  "test/e2b/!(files).test.ts",
  "test/keeper/arm64.test.ts",
  "test/limits/guest.test.ts",
  "test/review/{cli,diff,git,random}.test.ts",
  "test/volumes/cli.test.ts",
  "test/trees/{tar,umoci}.test.ts",
  "test/ssh/**",
  "test/hosts/!(hosts).test.ts",
  "test/workbench/**",
  "test/contract/{gateway,vm}.test.ts",
  "test/vm/!(features).test.ts",
  "test/gateway/!(workspaces).test.ts",
  "test/pool/!(members).test.ts",
  "test/docs/**",
  "test/egress/**",
  "test/faults/!(disks|states).test.ts",
  "test/fuzz/**",
  "test/soak/**",
  "test/policy/**",
  "test/registry/**",
];
// Root leaves these to the ordinary user. Each is that user's trial of a part whose other suites run as root.
const AS_USER_ONLY = [
  "test/agents/launch",
  "test/backup/new-machine",
  "test/gateway/workspaces",
  "test/headless/boxes",
  "test/hosts/hosts",
  "test/images/debian",
  "test/images/store",
  "test/pool/members",
  "test/project/here",
  "test/vm/features",
  "test/work",
];

const asCaller = isRoot ? "As root" : "As this user";
const totals = { passed: 0, failed: 0, skipped: 0 };
const omissions = [];

async function runNetworkSuites(title, args, how = {}) {
  const launcher = inOwnNetwork(isRoot && !how.options?.uid);
  if (isInstalled("unshare") && isInstalled("ip"))
    await runSuites(`${title}, in a network of its own`, args, { ...how, launcher });
}

async function runKubernetesSuites(title, args, how = {}) {
  const omit = (reason) => omissions.push(`The suites of Kubernetes: ${reason}.`);
  if (!isRoot || how.options?.uid) omit("their node needs root");
  else if (!["unshare", "ip", "runc", ...FOR_CLUSTER].every(isInstalled)) omit("packages are missing");
  else if (!provideKubernetes()) omit("its programs come from conda-forge, which needs micromamba");
  else await runSuites(`${title}, with a Kubernetes cluster`, args, { ...how, launcher: inClusterNamespaces() });
}

/** With `output`, a descriptor, it writes there and not to the terminal. */
async function runSuites(title, args, { node = process.execPath, options = {}, launcher = [], output } = {}) {
  fs.writeSync(output ?? 1, `\n== ${title}\n`);
  const report = join(options.cwd ?? scratchFolder(), "report.json");
  const reporters = ["--reporter=default", "--reporter=json", `--outputFile=${report}`];
  const [program, ...words] = [...launcher, node, "node_modules/vitest/vitest.mjs", "run", ...reporters, ...args];
  const stdio = ["inherit", output ?? 1, output ?? 2];
  const [status] = await once(spawn(program, words, { cwd: ROOT, stdio, ...options }), "exit");
  const counts = fs.existsSync(report) ? JSON.parse(fs.readFileSync(report, "utf8")) : {};
  totals.passed += counts.numPassedTests ?? 0;
  totals.skipped += counts.numPendingTests ?? 0;
  totals.failed += counts.numFailedTests || (status === 0 ? 0 : 1);
}

/** The launcher itself has to start as root. */
function asUser({ node, options: { cwd, env } }) {
  return { node, options: { cwd, env }, launcher: withSubordinateIds() };
}

function buildSanitizedKeeper() {
  const keeper = join(scratchFolder(), "keeper");
  const flags = [
    "-Werror",
    "-O0",
    "-g",
    "-U_FORTIFY_SOURCE",
    "-fsanitize=address,undefined",
    "-fno-sanitize-recover=all",
  ];
  run("sh", ["keeper/build", keeper, "test/support/sanitizer-options.c", ...flags]);
  return keeper;
}

function fetchMeanwhile(part) {
  return once(spawn(process.execPath, ["scripts/fetch.js", part], { cwd: ROOT, stdio: ["ignore", 2, 2] }), "exit");
}

function withKeeper(keeper) {
  return { options: { env: { ...process.env, HOLDFAST_KEEPER: keeper } } };
}

/** For runs that leave a processor idle much of the time. `second` is given where to write, which is printed afterwards. */
async function runTogether(first, second) {
  const log = join(scratchFolder(), "log");
  await Promise.all([first, second(fs.openSync(log, "a"))]);
  process.stdout.write(fs.readFileSync(log));
}

async function runEverything(sanitizedKeeper) {
  // Root's run of these is the one with sanitizers, to keep CI short. The keeper that ships is still held to the
  // contract: as an ordinary user, and as root behind a gateway, in a VM and in a Pod.
  const left = sanitizedKeeper
    ? [...SANITIZED_SUITES, ...SANITIZED_NETWORK_SUITES, ...SANITIZED_KUBERNETES_SUITES]
    : [];
  const others = isRoot ? [...left, ...AS_USER_ONLY].map((path) => `--exclude=${path}.test.ts`) : [];
  await runSuites(asCaller, others);
  // The docs name ports, so they get a network to themselves.
  await runTogether(runNetworkSuites(asCaller, [...others, "--exclude=test/docs/**"]), (output) =>
    runNetworkSuites("The docs", ["test/docs/", "--maxWorkers=1"], { output }),
  );
  if (isRoot) {
    const user = ordinaryUser();
    user.options.env.HOLDFAST_TEST_REPEAT = "1";
    const exclusions = ONCE_ONLY.map((path) => `--exclude=${path}`);
    await runTogether(runKubernetesSuites(asCaller, others), (output) =>
      runNetworkSuites("As an ordinary user", [...exclusions, "--maxWorkers=1"], { ...user, output }),
    );
    await runSuites("As an ordinary user", exclusions, asUser(user));
  } else {
    await runKubernetesSuites(asCaller, []);
    omissions.push("The run as root: use `sudo npm test`.");
  }
  if (!sanitizedKeeper) return;
  const sanitized = withKeeper(sanitizedKeeper);
  await runSuites("With sanitizers", SANITIZED_SUITES, sanitized);
  await runTogether(
    runNetworkSuites("With sanitizers", SANITIZED_NETWORK_SUITES, sanitized),
    (output) => isRoot && runKubernetesSuites("With sanitizers", SANITIZED_KUBERNETES_SUITES, { ...sanitized, output }),
  );
}

const args = process.argv.slice(2).filter((arg) => arg !== "--long");
if (process.argv.includes("--long")) process.env.HOLDFAST_TEST_LONG = "1";
const missing = providePackages(NEEDED);
if (missing.length > 0)
  omissions.push(`The suites that need these packages: sudo apt-get install ${missing.join(" ")}`);
const isWhole = args.length === 0;
const fetching = isWhole && isRoot ? ["programs", "debian", "kubernetes"].map(fetchMeanwhile) : [];
const sanitizedKeeper = isWhole && isInstalled("cc") && buildSanitizedKeeper();
installDependencies();
build();
await Promise.all(fetching);
installPrograms();
if (!provideDebian()) omissions.push("The suites that need Debian's files: mmdebstrap needs root or subordinate ids.");
if (isRoot && process.arch === "x64" && !provideKernel()) omissions.push("The suite that needs Debian's kernel.");
if (process.arch === "x64" && !provideGuest())
  omissions.push("The suites of the vm driver: `holdfast vm setup` failed.");
// No test reaches a server outside, and with this variable Node takes more than twice as long to start.
delete process.env.NODE_EXTRA_CA_CERTS;

const names = (folder) => args.some((arg) => arg.includes(folder));
const isOfNetwork = ["test/network", "test/e2b", "test/docs"].some(names);
const runChosen = names("test/kubernetes") ? runKubernetesSuites : isOfNetwork ? runNetworkSuites : runSuites;
if (isWhole) await runEverything(sanitizedKeeper);
else if (args[0] === "--as-user")
  await runChosen(
    "As an ordinary user",
    args.slice(1),
    runChosen === runSuites ? asUser(ordinaryUser()) : ordinaryUser(),
  );
else if (args[0] === "--sanitized")
  await runChosen("With sanitizers", args.slice(1), withKeeper(buildSanitizedKeeper()));
else await runChosen(asCaller, args);

for (const omission of omissions) console.log(`SKIPPED: ${omission}`);
console.log(`\n${totals.passed} passed, ${totals.failed} failed, ${totals.skipped} skipped`);
const incomplete = process.env.CI && (totals.skipped > 0 || omissions.length > 0);
if (incomplete) console.log("In CI, a skip is a failure.");
process.exitCode = totals.failed > 0 || incomplete ? 1 : 0;
