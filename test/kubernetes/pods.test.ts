// A box's Pod: what it is made of, how it ends, and why it may not start.
import { dirname } from "node:path";
import { Sandbox } from "e2b";
import { expect, onTestFinished, test } from "vitest";
import { actAs, printed, thrown } from "../e2b/rig.ts";
import { output, refusal } from "../gateway/rig.ts";
import { buildImage, busyboxLayer, startRegistry } from "../support/registry.ts";
import { failureOf, listen, sh, textOf, untilFile } from "../support/streams.ts";
import {
  api,
  canLimitMemory,
  createNamespace,
  ENFORCEMENT_LABEL,
  list,
  logOf,
  NODE_ADDRESS,
  pidOf,
  remove,
  removeNamespace,
} from "./cluster/client.js";
import { BASELINE, eventually, expectNothingLeft, imposeQuota, openBox, sharedRelease } from "./rig.ts";

const openOrg = sharedRelease((atEnd) => ({
  labels: { "pod-security.kubernetes.io/enforce": "restricted" },
  async prepare() {
    const namespace = await createNamespace(BASELINE);
    atEnd(() => removeNamespace(namespace));
    await api.create("/apis/node.k8s.io/v1/runtimeclasses", { metadata: { name: namespace }, handler: "runc" });
    const lentImages = ["lent.example/", `${NODE_ADDRESS}:1/team`];
    return { sandboxes: { namespace, runtimeClassName: namespace, schedulingTimeout: "1s", lentImages } };
  },
}));

async function failedStart({ ada, release }, options, caller = ada) {
  const box = await (await caller.connect({ onWarning() {} })).create(options);
  const { code, message } = await failureOf(box.start());
  expect(code).toBe("boot_failed");
  expect(await box.info()).toMatchObject({ status: "stopped", reason: "boot_failed" });
  expect(await release.podsOfBox(box)).toEqual([]);
  return { box, message };
}

test("a Pod has its box's name, route and limits, no token, and nothing of its command", async () => {
  const { ada, release } = await openOrg();
  const name = `${"long-".repeat(20)}name_`;
  const options = { name, cmd: sh("echo $WORD $(POD_IP); sleep 999"), env: { WORD: "private-word" } };
  const box = await openBox(ada, { ...options, limits: { memory: "256m", cpus: 0.25, disk: "1g" } });
  const [pod, { route, driver }] = [await release.podOf(box), await box.view()];
  expect(driver).toBe("kubernetes");
  expect(pod.metadata.labels).toMatchObject({
    "holdfast.dev/name": expect.stringMatching(/^long-.*-[0-9a-f]{8}$/),
    "holdfast.dev/role": "workload",
  });
  expect(pod.metadata.annotations).toMatchObject({
    "holdfast.dev/name": name,
    "holdfast.dev/route": route.id,
    "holdfast.dev/generation": "1",
  });
  const limits = { memory: "268435456", cpu: "250m", "ephemeral-storage": "1073741824" };
  expect(pod.spec).toMatchObject({
    automountServiceAccountToken: false,
    runtimeClassName: release.sandboxNamespace,
    containers: [{ name: "box", resources: { limits, requests: limits } }, { name: "door" }],
  });
  await eventually(async () => textOf((await box.logs()).stdout)).toMatch("private-word");
  expect(JSON.stringify(pod) + logOf(pod)).not.toMatch(/private-word|sleep 999|serviceaccount/);
  expect(await box.sh("env | grep -c KUBERNETES; tr '\\0' ' ' < /proc/1/cmdline")).toMatch(/^0\n\S+keeper pod/);

  await box.remove({ force: true });
  await expectNothingLeft(release, box);
});

test("a Pod that is deleted, evicted or taken away is a stopped box with the cause, and its job is not run again", async () => {
  const { ada, release } = await openOrg();
  const namespace = release.sandboxNamespace;
  const lose = async (how) => {
    const box = await openBox(ada, { cmd: sh("trap 'echo bye; exit 5' TERM; echo up; sleep 999 & wait") });
    await listen((await box.logs({ follow: true })).stdout).until("up");
    const { name } = (await release.podOf(box)).metadata;
    const waiting = box.wait();
    await how(name);
    expect(await waiting).toMatchObject({ status: "stopped", reason: "lost", generation: 1 });
    await expectNothingLeft(release, box);
    const { reason, problem, exitCode } = await box.info();
    return { reason, problem: problem.replace(name, "POD"), exitCode, log: await textOf((await box.logs()).stdout) };
  };
  const evict = (name) =>
    api.create(`/api/v1/namespaces/${namespace}/pods/${name}/eviction`, {
      apiVersion: "policy/v1",
      kind: "Eviction",
      metadata: { name },
    });
  const ways = [
    (name) => remove(namespace, "pods", name),
    evict,
    (name) => remove(namespace, "pods", name, { gracePeriodSeconds: 0 }),
  ];
  expect(await Promise.all(ways.map(lose))).toMatchObject([
    { reason: "lost", problem: "Its Pod, POD, was deleted.", exitCode: 5, log: "up\nbye\n" },
    { reason: "lost", problem: expect.stringContaining("EvictionByEvictionAPI"), exitCode: 5, log: "up\nbye\n" },
    { reason: "lost", problem: "Its Pod, POD, was deleted.", exitCode: null },
  ]);
});

test("a box whose door has died is unknown, is not removed for that, and can be killed", async () => {
  const { ada, release } = await openOrg();
  const box = await openBox(ada, { cmd: ["sleep", "999"] });
  process.kill(pidOf(await release.podOf(box), "door"), "SIGKILL");
  await eventually(() => box.info()).toMatchObject({
    status: "unknown",
    problem: expect.stringMatching(/door has ended/),
  });
  expect((await failureOf(box.remove())).code).toBe("unavailable");
  await release.podOf(box);
  await box.kill();
  expect(await box.info()).toMatchObject({ status: "stopped", reason: "killed" });
  await expectNothingLeft(release, box);
});

test.skipIf(!canLimitMemory())("OOMKilled is told in words, with the last output", async () => {
  const { ada } = await openOrg();
  const hog = `echo growing; ${untilFile("/tmp/go")}; dd if=/dev/zero of=/dev/null bs=256M count=1; sleep 999`;
  const box = await openBox(ada, { cmd: sh(hog), limits: { memory: "96m" } });
  await box.files.write("/tmp/go", "").catch(() => {}); // the box may end before this is acknowledged
  expect(await box.wait()).toMatchObject({
    reason: "oom",
    exitCode: 137,
    problem: expect.stringMatching(/memory limit.*OOMKilled/),
  });
  expect(await textOf((await box.logs()).stdout)).toBe("growing\n");
});

test("ImagePullBackOff, Unschedulable and a quota are told in words, and leave no Pod", async () => {
  const org = await openOrg();
  const namespace = org.release.sandboxNamespace;
  const [pull, room] = await Promise.all([
    failedStart(org, { image: "lent.example/absent:1" }),
    failedStart(org, { limits: { memory: "60t" } }),
  ]);
  expect(pull.message).toMatch(/cannot pull an image \(ImagePullBackOff: .*lent\.example.*\)\. Check its name/);
  expect(room.message).toMatch(/No node can take its Pod \(Unschedulable: .*Insufficient memory/);

  const lift = await imposeQuota(namespace, { "requests.memory": "1Mi" });
  const quota = await failedStart(org, {}).finally(lift);
  expect(quota.message).toMatch(/exceeded quota: small.*ask the cluster's operator for a larger quota/);
});

test("files that are copied into a new box outlast a start that fails, and their loss is told", async () => {
  const { ada, release } = await openOrg();
  const warnings = [];
  const runtime = await ada.connect({ onWarning: (text) => warnings.push(text) });
  const staged = async () => {
    const box = await runtime.create({ cmd: ["cat", "/tmp/input"] });
    await box.files.write("/tmp/input", "kept");
    return box;
  };
  const [kept, lost] = await Promise.all([staged(), staged()]);
  const lift = await imposeQuota(release.sandboxNamespace, { secrets: "0" });
  expect((await failureOf(kept.start()).finally(lift)).message).toMatch("exceeded quota");
  await kept.start();
  expect([await kept.wait(), warnings]).toMatchObject([{ exitCode: 0 }, []]);

  await remove(release.sandboxNamespace, "pods", (await release.podOf(lost)).metadata.name, { gracePeriodSeconds: 0 });
  await expectNothingLeft(release, lost);
  await lost.start();
  expect([await lost.wait(), warnings]).toMatchObject([{ exitCode: 1 }, [expect.stringMatching("copied.*are lost")]]);
});

test("an image can neither put a program in the keeper's place nor keep it from stopping in order", async () => {
  const [{ admin, ada, release }, registry] = await Promise.all([openOrg(), startRegistry({ address: NODE_ADDRESS })]);
  await admin.call("orgs.update", { open_ranges: [registry.host] });
  const first = await openBox(ada, { mounts: [{ volume: "forged", target: "/v" }] });
  await first.files.write("/v/keeper", "#!/bin/sh\nexit 42\n", { mode: 0o755 });
  const [lastKeeper] = (await release.podOf(first)).spec.containers[0].command;
  const link = [{ path: "a/b/c/d", target: dirname(lastKeeper) }];
  const image = registry.put(
    "linked:1",
    buildImage({ layers: [busyboxLayer(), link], config: { StopSignal: "SIGQUIT" } }),
  );
  const cmd = sh("trap 'exit 5' TERM; echo up; sleep 999 & wait");
  const box = await openBox(ada, { image, cmd, mounts: [{ volume: "forged", target: "/a/b/c/d" }] });
  expect((await box.run([lastKeeper])).exitCode).toBe(42);

  await listen((await box.logs({ follow: true })).stdout).until("up");
  await remove(release.sandboxNamespace, "pods", (await release.podOf(box)).metadata.name);
  expect(await box.wait()).toMatchObject({ reason: "lost", exitCode: 5 });
});

test.each([
  ["ignored", "could connect to the gateway's"],
  ["egress-only", "that is closed could be reached"],
])("where NetworkPolicy is %s, nothing runs", async (enforcement, proof) => {
  const org = await openOrg();
  const path = `/api/v1/namespaces/${org.release.sandboxNamespace}`;
  const label = (value) => api.patch(path, { metadata: { labels: { [ENFORCEMENT_LABEL]: value } } });
  onTestFinished(() => label(null));
  await label(enforcement);
  const mounts = [{ volume: "marks", target: "/marks" }];
  const { box, message } = await failedStart(org, { cmd: sh("echo ran >> /marks/runs"), mounts });
  expect(message).toMatch(new RegExp(`does not enforce NetworkPolicy: .*${proof}\\. Nothing was run`));
  await label(null);
  await box.start();
  await box.wait();
  expect(String(await box.files.read("/marks/runs"))).toBe("ran\n");
});

test("an image's command, user, folder and variables are its own, and its digest is pinned", async () => {
  const [{ admin, ada, release }, registry] = await Promise.all([openOrg(), startRegistry({ address: NODE_ADDRESS })]);
  const accounts = [
    { path: "etc/passwd", contents: "root:x:0:0::/root:/bin/sh\napp:x:1500:1600::/home/app:/bin/sh\n" },
    { path: "etc/group", contents: "app:x:1600:\nextra:x:1700:app\n" },
  ];
  const config = {
    Entrypoint: ["sh", "-c"],
    Cmd: ["echo $WORD $HOME $PWD $(id -u) $(id -G); touch /data/mine"],
    Env: ["WORD=hello", "PATH=/bin"],
    User: "app",
    WorkingDir: "/srv",
  };
  const built = buildImage({ layers: [busyboxLayer(), accounts], config });
  const image = registry.put("app:1", built);

  expect(await refusal("permission_denied", ada.call("sandboxes.create", { image }))).toMatch("closed to this org");
  const create = async (name) => (await ada.connect({ onWarning() {} })).create({ image: `${NODE_ADDRESS}:1/${name}` });
  await create("team/app");
  expect((await failureOf(create("team-rival/app"))).code).toBe("permission_denied");
  await admin.call("orgs.update", { open_ranges: [registry.host] });
  const box = await (await ada.connect()).create({ image, mounts: [{ volume: "data", target: "/data" }] });
  const main = await box.attach();
  expect((await release.podOf(box)).spec.containers[0].image).toBe(`${registry.host}/app@${built.digest}`);
  await box.start();
  expect(await textOf(main.stdout)).toBe("hello /home/app /srv 1500 1600 1700\n");
  expect(await box.wait()).toMatchObject({ exitCode: 0, user: "app", imageDigest: built.digest });
  expect(await refusal("not_found", ada.call("sandboxes.create", { image: `${registry.host}/app:2` }))).toMatch(
    "app:2",
  );
  expect((await failedStart({ ada, release }, { image, user: "stranger" })).message).toMatch('no user "stranger"');
});

test("a volume is a claim, which outlasts Pods and is all that a stopped box has", async () => {
  const { ada, release } = await openOrg();
  const runtime = await ada.connect();
  const claims = () => list(release.sandboxNamespace, "persistentvolumeclaims", "holdfast.dev/name=My_Data");
  expect(await runtime.volumes.create("My_Data", { size: "1g" })).toMatchObject({ size: 2 ** 30, usedBy: [] });
  expect(await claims()).toMatchObject([{ spec: { resources: { requests: { storage: "1073741824" } } } }]);
  const mounts = [
    { volume: "My_Data", target: "/data" },
    { volume: "My_Data", target: "/copy", mode: "ro" },
  ];
  const box = await openBox(ada, { name: "user", mounts });
  expect(await box.sh("echo kept > /data/a; echo lost > /root/a; cat /copy/a; touch /copy/b")).toMatch(
    /^kept\n.*Read-only/,
  );
  await box.stop();
  expect(String(await box.files.read("/data/a"))).toBe("kept\n");
  expect((await failureOf(box.files.write("/root/b", ""))).message).toMatch(/read-only/i);
  await eventually(() => release.podsOfBox(box)).toEqual([]);
  expect(await box.sh("cat /data/a /root/a")).toMatch(/^kept\n.*No such file/);

  expect(await runtime.volumes.list()).toMatchObject([{ name: "My_Data", usedBy: ["user"] }]);
  expect(await (await (await openOrg()).ada.connect()).volumes.list()).toEqual([]);
  expect((await failureOf(runtime.volumes.remove("My_Data"))).code).toBe("in_use");
  await box.remove({ force: true });
  await runtime.volumes.remove("My_Data");
  expect(await (await openBox(ada, { mounts })).sh("ls /data")).toBe("");
});

test("a workspace keeps its home and its token over a stop, and is set up again in its new Pod", async () => {
  const { ada, release } = await openOrg();
  const workspace = "workspace";
  const setup_script = "echo ran >> /home/dev/runs; touch /usr/installed";
  await ada.call("workspaces.create", { name: workspace, setup_script, home_size: "2g" });
  const setUp = (runs) =>
    eventually(async () => (await ada.call("workspaces.get", { workspace })).setup).toMatchObject({
      state: "succeeded",
      runs,
    });
  await setUp(1);
  const whoami = `curl -sS -H "authorization: Bearer $(cat $HOLDFAST_TOKEN_FILE)" $HOLDFAST_URL/api/v1/whoami`;
  expect(await output(ada, workspace, `id -un; echo work > ~/note; ${whoami}`)).toMatch(/^dev\n.*"workspace/s);
  await ada.call("workspaces.stop", { workspace });
  await ada.call("workspaces.start", { workspace });
  await setUp(2);
  expect(await output(ada, workspace, "cat ~/note /usr/installed ~/runs")).toBe("work\nran\nran");
  const root = await ada.call("sandboxes.get", { sandbox: workspace });
  await ada.call("workspaces.remove", { workspace });
  await expectNothingLeft(release, root);
  expect((await ada.call("volumes.list")).items).toEqual([]);
});

test("what a Pod cannot do is refused by name", async () => {
  const { admin } = await openOrg();
  const [box, runtime] = [await openBox(admin), await admin.connect()];
  const refused = {
    snapshots: () => box.snapshot("mine:1"),
    forks: () => box.fork(),
    "host mounts": () => admin.call("workspaces.create", { name: "w", home_path: "/srv" }),
    processes: () => runtime.create({ limits: { pids: 9 } }),
    runtimeClassName: () => runtime.create({ driver: "vm" }),
    "are Pods": () => runtime.create({ driver: "namespace" }),
    "virtual machines": () => admin.call("orgs.update", { require_vm: true }),
    "keeps no images": () => runtime.images.pull("debian"),
    exported: () => runtime.volumes.export("any").toArray(),
    "went with its Pod": () => box.stop().then(() => box.files.read("/etc/passwd")),
  };
  for (const [name, act] of Object.entries(refused))
    expect(await failureOf(act())).toMatchObject({ code: "unsupported", message: expect.stringContaining(name) });
  expect((await failureOf(box.diff())).message).toMatch("a mount for review");
});

test("E2B's SDK has a Pod for a sandbox, which can be paused only with its memory", async () => {
  const { ada } = await openOrg();
  await actAs(ada);
  const sandbox = await Sandbox.create({ requestTimeoutMs: 0 });
  await sandbox.files.write("a", "kept");
  expect(await thrown("SandboxError", sandbox.pause({ keepMemory: false }))).toContain("with its memory");
  await sandbox.pause();
  const script = "echo $(whoami) $PWD $(cat a) $(stat -c %U a)";
  expect(await printed(await sandbox.connect(), script)).toBe("user /home/user kept user");
  await ada.call("sandboxes.stop", { sandbox: sandbox.sandboxId, grace_ms: 0 });
  await thrown("SandboxNotFoundError", sandbox.connect());
});
