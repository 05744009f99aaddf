// Debian, from docker-registry on loopback: pulled, started and forked.
import assert from "node:assert";
import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { CLI, compare, runProgram, withoutExtraRoots } from "./measure.js";

const DEBIAN = join(import.meta.dirname, "../.cache/debian.tar");
const FORKS = 50;
const isRoot = process.geteuid() === 0;

const run = (...command) => runProgram(command, withoutExtraRoots());

/** Resolves to the name of an OCI layout, which is made once. */
async function debianLayout(folder) {
  const image = join(folder, "debian:12");
  if (!fs.existsSync(join(folder, "debian"))) {
    await run("umoci", "init", "--layout", join(folder, "debian"));
    await run("umoci", "new", "--image", image);
    await run("umoci", "raw", "add-layer", "--image", image, DEBIAN);
  }
  return `oci:${image}`;
}

/** `work` gets Debian's name in a registry. */
async function withRegistry(folder, work) {
  const settings = {
    version: "0.1",
    log: { accesslog: { disabled: true } },
    storage: { filesystem: { rootdirectory: join(folder, "registry") } },
    http: { addr: "127.0.0.1:0" },
  };
  const file = join(folder, "registry.yml");
  fs.writeFileSync(file, JSON.stringify(settings));
  const registry = spawn("docker-registry", ["serve", file], { stdio: ["ignore", "ignore", "pipe"] });
  try {
    let log = "";
    registry.stderr.on("data", (bytes) => {
      log += bytes;
    });
    const host = () => /listening on ([\d.]+:\d+)/.exec(log)?.[1];
    while (!host()) await once(registry.stderr, "data");
    const name = `${host()}/debian:12`;
    await run("skopeo", "copy", "-q", "--dest-tls-verify=false", await debianLayout(folder), `docker://${name}`);
    return await work(name);
  } finally {
    registry.kill();
  }
}

/** Each pull goes to a fresh folder. They are deleted afterwards, so that neither side pays for that. */
async function pulling(folder, name) {
  const scratch = fs.mkdtempSync(join(folder, "pulls-"));
  const fresh = () => fs.mkdtempSync(join(scratch, "pull-"));
  const [homes, peaks] = [[], []];
  const inHome = (home) => ["env", `HOLDFAST_HOME=${home}`];
  const times = await compare({
    rounds: 5,
    before: () => run("sync"),
    async ours() {
      const [home, peak] = [fresh(), join(scratch, "peak")];
      homes.push(home);
      await run(...inHome(home), "/usr/bin/time", "-f", "%M", "-o", peak, CLI, "pull", name);
      peaks.push(Number(fs.readFileSync(peak, "utf8")) * 1024);
    },
    async peer() {
      const top = fresh();
      await run("skopeo", "copy", "-q", "--src-tls-verify=false", `docker://${name}`, `oci:${top}/layout:12`);
      await run("umoci", "unpack", ...(isRoot ? [] : ["--rootless"]), "--image", `${top}/layout:12`, `${top}/bundle`);
    },
  });
  // Only the keeper can delete what subordinate ids own.
  for (const home of homes) await run(...inHome(home), CLI, "rmi", name);
  await run("sh", "-c", 'chmod -R u+rwx "$0"; rm -rf "$0"', scratch);
  return { ...times, note: `A pull's peak memory: ${Math.round(Math.max(...peaks) / 1e6)} MB; the target is 150.` };
}

/** Both sides start `FORKS` boxes. The origin has been forked before, and has not changed since. */
async function forking(runtime, image) {
  const origin = await runtime.create({ image, cmd: ["sleep", "infinity"] });
  const boxes = [];
  const removeAll = () => Promise.all(boxes.splice(0).map((box) => box.remove({ force: true })));
  try {
    await origin.start();
    await origin.run(["cp", "-a", "/usr/share", "/root"], { check: true });
    const startOne = async () => {
      const box = await runtime.create({ image, cmd: ["sleep", "infinity"] });
      await box.start();
      boxes.push(box);
    };
    return await compare({
      rounds: 9,
      before: removeAll,
      ours: async () => assert.equal(boxes.push(...(await origin.forks(FORKS))), FORKS),
      peer: () => Promise.all(Array.from({ length: FORKS }, startOne)),
    });
  } finally {
    boxes.push(origin);
    await removeAll();
  }
}

/** Cases like SPEED_CASES. They keep their files in `folder`. */
export function imageCases(folder) {
  const withDebian = (measure) => async (runtime) => {
    const image = await debianLayout(folder);
    await runtime.images.pull(image);
    // By a registry's name, as most are.
    await runtime.images.tag(image, "debian:12");
    return measure(runtime, "debian:12").finally(() => runtime.images.prune({ all: true }));
  };
  return [
    {
      key: "image",
      work: 'runtime.run(["true"]) in Debian',
      peer: "in the system image",
      atMost: 1.2,
      measure: withDebian((runtime, image) =>
        compare({
          rounds: 300,
          ours: () => runtime.run(["true"], { image, check: true }),
          peer: () => runtime.run(["true"], { check: true }),
        }),
      ),
    },
    {
      key: "pull",
      work: "holdfast pull of Debian",
      peer: "skopeo and umoci",
      atMost: 1,
      measure: () => withRegistry(folder, (name) => pulling(folder, name)),
    },
    { key: "fork", work: `${FORKS} forks`, peer: `${FORKS} new boxes`, atMost: 1.2, measure: withDebian(forking) },
  ];
}
