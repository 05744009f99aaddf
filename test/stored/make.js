// Adds this release's fixtures, as `sudo node test/stored/make.js` after a build. It never touches an older release's.
// It works in namespaces of its own, so that nothing of this machine is recorded and nothing is reached.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { connect, Runtime, runAgent } from "holdfast";
import Sqlite from "libsql";

const ROOT = join(import.meta.dirname, "../..");
const CLI = join(ROOT, "entry/holdfast.cjs");
const OUTPUT = join(import.meta.dirname, JSON.parse(fs.readFileSync(join(ROOT, "package.json"), "utf8")).version);
const [HOME, GATEWAY, PROJECT, IMAGE] = ["home", "gateway", "project", "image"].map((name) => `/srv/${name}`);
const URL = "http://127.0.0.1:7420";
const FAR_OFF_MS = Date.parse("2200-01-01");
// With no mkfs.ext4 a home has no size, so that an ordinary user can open it too.
const SETTING = "ip link set lo up; hostname example; mount -t tmpfs none /srv; mount -t tmpfs none /usr/sbin";
// What is made again when it is missing. The certificates are this machine's, and a box gets them anew as it starts.
const DERIVED = "bin layers supervisor socket locks lock gateway.lock gateway.db-* ca-*.crt ca-bundle.pem".split(" ");

function write(path, text) {
  fs.mkdirSync(join(path, ".."), { recursive: true });
  fs.writeFileSync(path, text);
}

function holdfast(home, words, options = {}) {
  const env = { ...process.env, HOLDFAST_HOME: home };
  return execFileSync(process.execPath, [CLI, ...words.split(" ")], { env, ...options });
}

async function addImage({ images }) {
  await images.tag((await images.pull(`rootfs:${IMAGE}`)).digest, "tiny:1");
  await images.remove(`rootfs:${IMAGE}`);
}

async function addSession() {
  const choices = [{ index: 0, delta: { role: "assistant", content: "Noted." }, finish_reason: "stop" }];
  const model = createServer((_, response) => {
    response.setHeader("content-type", "text/event-stream");
    response.end(`data: ${JSON.stringify({ choices })}\n\ndata: [DONE]\n\n`);
  });
  await once(model.listen(8080, "127.0.0.1"), "listening");
  const endpoint = { url: "http://127.0.0.1:8080/v1", model: "made-up", key: "made-up-key" };
  const sandbox = "danger-full-access";
  await runAgent({ prompt: "Remember the word heron", endpoint, workspace: PROJECT, home: HOME, sandbox });
  model.close();
}

async function makeHome() {
  const runtime = await Runtime.open({ home: HOME });
  await addImage(runtime);
  const job = await runtime.create({
    name: "job",
    cmd: ["bash", "-c", "echo out; echo err >&2; (: < /dev/tcp/denied.example/80) 2> /dev/null; exit 3"],
    labels: { team: "red" },
    policy: {
      version: 1,
      network_policies: { api: { endpoints: [{ host: "api.example", port: 443 }], binaries: [{ path: "/**" }] } },
    },
    secrets: [{ name: "API_KEY", value: "made-up-secret", hosts: ["api.example"] }],
  });
  await job.start();
  await job.wait();
  const box = await runtime.create({ name: "box", image: "tiny:1", mounts: [{ volume: "data", target: "/data" }] });
  await box.start();
  await box.files.write("/written", "in its overlay\n");
  await box.files.write("/data/note", "in a volume\n");
  await box.stop();
  await runtime.close();
  await addSession();
  holdfast(HOME, "trust", { cwd: PROJECT });
}

async function fillGateway() {
  const token = fs.readFileSync(`${GATEWAY}/admin-token`, "utf8").trim();
  const call = async (method, path, body) => {
    const headers = { authorization: `Bearer ${token}` };
    const response = await fetch(`${URL}/api/v1/orgs${path}`, { method, headers, body: JSON.stringify(body) });
    if (!response.ok) throw new Error(`${method} ${path}: ${await response.text()}`);
    return response.json();
  };
  await call("POST", "", { name: "second" });
  await call("PATCH", "/default", { max_workspaces: 3, open_ranges: ["127.0.0.1:1"] });
  await call("POST", "/default/hosts", { name: "far", destination: "dev@127.0.0.1:1", identity: "org" });
  // So that no gateway ever dials it again.
  await call("PATCH", "/default", { open_ranges: [] });
  await call("PUT", "/default/secrets/KEY", { value: "made-up-secret" });
  await call("PUT", "/default/layout", { revision: 0, tabs: [{ id: "t", title: "Mine", root: { pane: "p" } }] });
  const { link } = await call("POST", "/default/invites", { name: "ada" });
  holdfast(HOME, "login", { input: link });

  const runtime = await connect({ url: URL, token });
  await addImage(runtime);
  await call("POST", "/default/workspaces", { name: "dev", image: "tiny:1", secrets: ["KEY"] });
  await (await runtime.get("dev")).files.write("/home/dev/note", "in a home\n");
  await call("POST", "/default/workspaces/dev/stop", {});
  const mounts = [{ volume: "data", target: "/data" }];
  const box = await runtime.create({ name: "box", image: "tiny:1", mounts, labels: { team: "red" }, idle: "never" });
  await box.start();
  await box.files.write("/written", "in its overlay\n");
  await box.files.write("/data/note", "in a volume\n");
  await box.stop();
  await runtime.close();
}

async function makeGateway() {
  const gateway = spawn(process.execPath, [CLI, "serve"], { env: { ...process.env, HOLDFAST_HOME: GATEWAY } });
  await once(gateway.stdout, "data");
  await fillGateway().finally(() => gateway.kill());
  await once(gateway, "exit");
  const database = new Sqlite(`${GATEWAY}/gateway.db`);
  database.exec(`update boxes set expires_at = ${FAR_OFF_MS}, due_at = ${FAR_OFF_MS} where workspace_id is null;
    vacuum; pragma wal_checkpoint(truncate)`);
  database.close();
}

function pack(folder, name) {
  const bootId = fs.readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim();
  const forget = `s/${bootId}/${bootId.replace(/\w/g, "0")}/`;
  execFileSync("find", [folder, "-name", "state", "-exec", "sed", "-i", forget, "{}", "+"]);
  const words = ["--numeric-owner", "--sort=name", ...DERIVED.map((each) => `--exclude=${each}`)];
  execFileSync("tar", [...words, "-czf", join(OUTPUT, name), "-C", folder, "."]);
}

if (fs.existsSync(OUTPUT)) throw new Error(`${OUTPUT} is there already, and a release's fixtures never change.`);
if (process.argv[2] !== "inside") {
  const inside = ["env", "-i", "PATH=/usr/bin:/bin", "HOME=/root", process.execPath, import.meta.filename, "inside"];
  const words = ["--mount", "--net", "--uts", "sh", "-ec", `${SETTING}; exec "$@"`, "sh", ...inside];
  process.exit(spawnSync("unshare", words, { stdio: "inherit" }).status);
}
write(`${IMAGE}/etc/motd`, "in an image\n");
write(`${PROJECT}/holdfast.yaml`, "version: 1\nallow: [api.example]\n");
await makeHome();
await makeGateway();
fs.mkdirSync(OUTPUT);
holdfast(GATEWAY, `backup ${join(OUTPUT, "backup")}`);
fs.chmodSync(join(OUTPUT, "backup"), 0o644);
pack(HOME, "home.tar.gz");
pack(GATEWAY, "gateway.tar.gz");
