// Boxes under a real kubelet, containerd and runc. It is one file, since each install of the chart takes minutes.
import { expect, test } from "vitest";
import { output } from "../gateway/rig.ts";
import {
  create,
  createNamespace,
  get,
  kubectl,
  logOf,
  NODE_ADDRESS as OUTSIDE_THE_GUEST,
  remove,
} from "../kubernetes/cluster/client.js";
import { eventually, expectNothingLeft, openBox, sharedRelease } from "../kubernetes/rig.ts";
import { CURL, policyFor, READ_ONLY, webServer } from "../network/support/world.ts";
import { buildImage, busyboxLayer, startRegistry } from "../support/registry.ts";
import { failureOf, listen, sh, textOf, untilFile } from "../support/streams.ts";
import { allowPlainHttp, killContainer, resetNode } from "./node.js";
import { HOLDFAST_IMAGE } from "./parts/images.js";

const NAME = "api.public.test";

const openOrg = sharedRelease(() => ({ values: { image: HOLDFAST_IMAGE, supervisor: { replicas: 2 } } }));

/** As `kubectl exec`, and so outside the keeper's own filter. */
async function besideKeeper({ metadata: { namespace, name } }, script) {
  const { stdout, stderr } = await kubectl.attempt(`exec ${name} -n ${namespace} -c box --`, sh(script));
  return (stdout + stderr).trim();
}

async function serveImage(admin, image) {
  const registry = await startRegistry({ address: OUTSIDE_THE_GUEST });
  await Promise.all([allowPlainHttp(registry.host), admin.call("orgs.update", { open_ranges: [registry.host] })]);
  return registry.put("app:1", image);
}

test("a box starts under the runtime's default seccomp and AppArmor profiles, and runs commands", async () => {
  const { ada, release } = await openOrg();
  const box = await openBox(ada);
  expect(await box.run(sh("echo out; echo err >&2; exit 3"))).toMatchObject({
    stdout: "out\n",
    stderr: "err\n",
    exitCode: 3,
  });
  expect(await box.sh("id -un; tr '\\0' ' ' < /proc/1/cmdline", { user: "nobody" })).toMatch(/^nobody\n\S+keeper pod/);

  // Anyone may make a user namespace here, but for the default profile.
  const look = "grep Seccomp_filters /proc/self/status; unshare --user echo unshared 2>&1";
  const namespace = await createNamespace();
  const image = `${HOLDFAST_IMAGE.repository}:${HOLDFAST_IMAGE.tag}`;
  const bare = await create(namespace, "pods", {
    metadata: { name: "unconfined" },
    spec: { restartPolicy: "Never", containers: [{ name: "look", image, command: sh(look) }] },
  });
  await eventually(() => logOf(bare)).toBe("Seccomp_filters:\t0\nunshared\n");
  expect(await besideKeeper(await release.podOf(box), look)).toMatch(/^Seccomp_filters:\t1\n.*not permitted/);
  // The keeper's own comes on top, for all but its thread that makes sockets.
  const filters = await box.sh("awk '/Seccomp_filters/ { print $2 }' /proc/1/task/*/status /proc/self/status");
  expect(filters.split("\n")).toEqual(["2", "1", "2"]);
  expect(await box.sh("cat /proc/self/attr/current")).toBe("cri-containerd.apparmor.d (enforce)");
});

test("a box has terminals, files and ports, and pauses and stops", async () => {
  const { ada, release } = await openOrg();
  const box = await openBox(ada, { cmd: sh("trap 'echo bye; exit 0' TERM; echo up; sleep inf & wait") });
  const terminal = await box.exec(sh("tty; stty size"), { tty: { cols: 91, rows: 17 }, user: "nobody" });
  expect(await textOf(terminal.stdout)).toMatch(/^\/dev\/pts\/\d+\r\n17 91\r\n$/);

  await box.files.write(
    "/srv/server.js",
    `require("net").createServer((c) => c.end("in")).listen(80, () => console.log("up"))`,
  );
  await listen((await box.exec(["node", "/srv/server.js"], { user: "nobody" })).stdout).until("up");
  expect(await textOf(await box.dial(80))).toBe("in");

  const pod = await release.podOf(box);
  const states = () => besideKeeper(pod, "awk '/^.* .(node|sleep). / { print $3 }' /proc/[0-9]*/stat");
  await box.pause();
  expect(await states()).toMatch(/^t\nt$/i);
  await box.resume();
  expect(await states()).toMatch(/^[RS]\n[RS]$/);

  await box.stop();
  expect(await box.info()).toMatchObject({ status: "stopped", reason: "stopped", exitCode: 0 });
  expect(await textOf((await box.logs()).stdout)).toBe("up\nbye\n");
  await expectNothingLeft(release, box);
});

test("a connection is allowed or denied by host, port and program, and requests are inspected", async () => {
  const [{ ada }, allowed, denied] = await Promise.all([openOrg(), webServer(), webServer()]);
  const box = await openBox(ada, { policy: policyFor({ host: NAME, port: allowed.port, ...READ_ONLY }, [CURL]) });
  const dial = ({ port }, user) => box.sh(`bash -c ': > /dev/tcp/${NAME}/${port}'`, { user });
  const curl = ({ port }, flags, user?) => box.sh(`curl -s ${flags} http://${NAME}:${port}/`, { user });
  for (const user of ["root", "nobody"]) {
    expect(await curl(allowed, "-S", user)).toBe("hello");
    expect(await curl(denied, "-v", user)).toMatch("Permission denied");
    expect(await dial(allowed, user)).toMatch("Permission denied");
  }
  expect(await curl(allowed, "-X POST -o /dev/null -w '%{http_code}'")).toBe("403");
  expect(allowed.requests.map(({ method }) => method)).toEqual(["GET", "GET"]);
  expect(denied.sockets).toEqual([]);
});

test("a takeover, a supervisor's crash and an upgrade leave a box as it was", async () => {
  const [{ ada, admin, release }, allowed, denied] = await Promise.all([openOrg(), webServer(), webServer()]);
  const box = await openBox(ada, {
    cmd: sh("echo $$ >> /tmp/main; exec sleep inf"),
    allow: [`${NAME}:${allowed.port}`],
  });
  const identity = async () => {
    const [{ generation, started_at, route }, { metadata, status }] = [await box.view(), await release.podOf(box)];
    const birth = await box.sh(`${untilFile("/tmp/main")}; cut -d' ' -f1,2,22 /proc/$(cat /tmp/main)/stat`);
    const containers = status.containerStatuses.map(({ containerID }) => containerID);
    return { generation, started_at, route: route.id, uid: metadata.uid, containers, birth };
  };
  const first = await identity();
  expect(first).toMatchObject({ generation: 1, birth: expect.stringMatching(/^\d+ \(sleep\) \d+$/) });
  async function expectUnharmed() {
    await eventually(() => box.sh(`curl -sS http://${NAME}:${allowed.port}/`)).toBe("hello");
    expect(await box.sh(`curl -sv http://${NAME}:${denied.port}/`)).toMatch("Permission denied");
    expect([await identity(), denied.sockets]).toEqual([first, []]);
  }
  const supervisor = async () => (await box.view()).route.supervisor;
  const takeovers = async () =>
    (await admin.call("pool.status")).takeovers.filter((each) => each.sandbox_id === box.id);
  await expectUnharmed();

  const leaving = await supervisor();
  await remove(release.namespace, "pods", leaving);
  await eventually(takeovers).toMatchObject([{ from: leaving, cause: "leaving", term: 2 }]);
  await expectUnharmed();
  await release.rolledOut("supervisor");

  // Its kubelet starts it again, under the same name.
  await killContainer(await get(release.namespace, "pods", await supervisor()));
  await eventually(takeovers).toHaveLength(2);
  await expectUnharmed();
  await release.rolledOut("supervisor");

  const [{ metadata: before }] = await release.podsOf("gateway");
  await release.upgrade({ gateway: { podAnnotations: { round: "2" } } });
  expect((await release.podsOf("gateway"))[0].metadata.uid).not.toBe(before.uid);
  await expectUnharmed();
});

test("a job's exit code and last output outlast its Pod", async () => {
  const { ada, release } = await openOrg();
  const job = await openBox(ada, { cmd: sh("echo last words; echo trouble >&2; exit 9") });
  expect(await job.wait()).toMatchObject({ status: "stopped", reason: "exited", exitCode: 9, generation: 1 });
  await expectNothingLeft(release, job);
  const { stdout, stderr } = await job.logs();
  expect(await Promise.all([stdout, stderr].map(textOf))).toEqual(["last words\n", "trouble\n"]);
});

// Only a kubelet gives that folder its size, so the stand-in node cannot try this.
test("a job that fills the folder that it shares with its door still has its end recorded", async () => {
  const { ada, release } = await openOrg();
  const job = await openBox(ada, { cmd: sh(`${untilFile("/tmp/go")}; seq 100000; exit 9`) });
  const fill = "cd /.holdfast-*/door && stat -fc '%T %b %S' . && head -c 16M /dev/zero 2>&1 > filling";
  expect(await job.sh(fill, { user: "root" })).toMatch(/^tmpfs 2048 4096\n.*No space left on device/);
  await job.files.write("/tmp/go", "");
  expect(await job.wait()).toMatchObject({ reason: "exited", exitCode: 9 });
  await expectNothingLeft(release, job);
  expect(await textOf((await job.logs()).stdout)).toMatch(/\n99999\n100000\n$/);
});

test("a Pod that is deleted is a lost box, whose command was told and was heard to the end", async () => {
  const { ada, release } = await openOrg();
  const box = await openBox(ada, { cmd: sh("trap 'echo bye; exit 5' TERM; echo up; sleep inf & wait") });
  await listen((await box.logs({ follow: true })).stdout).until("up");
  const { name } = (await release.podOf(box)).metadata;
  await remove(release.sandboxNamespace, "pods", name);
  await expectNothingLeft(release, box);
  await eventually(() => box.info()).toMatchObject({ status: "stopped" });
  expect(await box.info()).toMatchObject({ reason: "lost", problem: `Its Pod, ${name}, was deleted.`, exitCode: 5 });
  expect(await textOf((await box.logs()).stdout)).toBe("up\nbye\n");
});

test("OOMKilled ends the whole box, and is told in words with the last output", async () => {
  const { ada } = await openOrg();
  const box = await openBox(ada, { cmd: sh("echo up; sleep inf"), limits: { memory: "64m" } });
  const take = (size) => ["dd", "if=/dev/zero", "of=/dev/null", `bs=${size}`, "count=1"];
  expect(await box.sh("cd /sys/fs/cgroup; cat memory.max memory.oom.group")).toBe(`${64 * 2 ** 20}\n1`);
  expect(await box.run(take("16M"))).toMatchObject({ exitCode: 0 });
  await box.run(take("128M")).catch(() => {}); // its keeper goes too
  expect(await box.wait()).toMatchObject({
    reason: "oom",
    exitCode: 137,
    problem: expect.stringMatching(/memory limit.*OOMKilled/),
  });
  expect(await textOf((await box.logs()).stdout)).toBe("up\n");
});

test("a box that its kubelet evicts is lost, with the cause, whether or not it ends when told", async () => {
  const { ada, release } = await openOrg();
  const evicted = async (onTerm) => {
    const box = await openBox(ada, { cmd: sh(`trap '${onTerm}' TERM; sleep inf & wait`), limits: { disk: "8m" } });
    const waiting = box.wait();
    await box.run(["dd", "if=/dev/zero", "of=/large", "bs=1M", "count=16"]).catch(() => {}); // it may be cut short
    const ending = { reason: "lost", problem: expect.stringMatching(/Evicted.*ephemeral/) };
    expect(await waiting).toMatchObject(ending);
    await expectNothingLeft(release, box);
    expect(await box.info()).toMatchObject(ending);
    return box;
  };
  const [willing] = await Promise.all(["echo bye; exit 5", ""].map(evicted));
  expect(await willing.info()).toMatchObject({ exitCode: 5 });
  expect(await textOf((await willing.logs()).stdout)).toBe("bye\n");
});

test("an image of busybox is pulled by its digest, runs as its own user, and keeps a volume over a stop", async () => {
  const [{ ada, admin, release }, { port }] = await Promise.all([openOrg(), webServer()]);
  const accounts = [
    { path: "etc/passwd", contents: "root:x:0:0::/root:/bin/sh\napp:x:1500:1600::/home/app:/bin/sh\n" },
  ];
  const config = {
    Cmd: sh("echo $WORD $(id -u) >> /data/runs; sleep inf"),
    Env: ["WORD=hello", "PATH=/bin"],
    User: "app",
  };
  const built = buildImage({ layers: [busyboxLayer(), accounts], config });
  const image = await serveImage(admin, built);
  const mounts = [{ volume: "data", target: "/data" }];
  const box = await openBox(ada, { image, mounts, allow: [`${NAME}:${port}`] });
  expect((await release.podOf(box)).status.containerStatuses[0].imageID).toMatch(built.digest);
  expect(await box.sh(`wget -qO- http://${NAME}:${port}/`)).toBe("hello");
  await box.stop();
  expect(String(await box.files.read("/data/runs"))).toBe("hello 1500\n");
  await box.start();
  await eventually(() => box.sh("cat /data/runs")).toBe("hello 1500\nhello 1500");
});

test("an image that the node cannot pull is told in the kubelet's words", async () => {
  const { ada, admin, release } = await openOrg();
  const built = buildImage({ layers: [[{ path: "absent", contents: "from the registry" }]] });
  const image = await serveImage(admin, { ...built, blobs: [built.config] });
  const box = await (await ada.connect()).create({ image });
  expect(await failureOf(box.start())).toMatchObject({
    code: "boot_failed",
    message: expect.stringMatching(/cannot pull an image \(ImagePullBackOff: .*not found/),
  });
  await expectNothingLeft(release, box);
});

test("a policy's paths and user hold", async () => {
  const { ada } = await openOrg();
  const filesystem_policy = { read_only: ["/usr", "/lib", "/etc"], read_write: ["/work"] };
  const landlock = { compatibility: "hard_requirement" };
  const policy = { version: 1, filesystem_policy, landlock, process: { run_as_user: "1234" } };
  const { id } = await ada.call("sandboxes.create", { policy, cwd: "/work" });
  expect(await output(ada, id, "id -u; touch /work/a; stat -c %a /var/tmp; touch /var/tmp/a 2>&1 || :")).toMatch(
    /^1234\n1777\n.*denied$/,
  );
});

test("a workspace has its user, a home that it can write to, and its token", async () => {
  const { ada } = await openOrg();
  const workspace = "workspace";
  await ada.call("workspaces.create", { name: workspace, setup_script: "echo ran >> /home/dev/runs" });
  await eventually(async () => (await ada.call("workspaces.get", { workspace })).setup.state).toBe("succeeded");
  const whoami = `curl -sS -H "authorization: Bearer $(cat $HOLDFAST_TOKEN_FILE)" $HOLDFAST_URL/api/v1/whoami`;
  expect(await output(ada, workspace, `id -un; touch ~/note; cat ~/runs; ${whoami}`)).toMatch(
    /^dev\nran\n.*"workspace/s,
  );
});

test("after its node's reset a box is lost, its job is not run again, and it can be started", async () => {
  const { ada, release } = await openOrg();
  const mounts = [{ volume: "marks", target: "/marks" }];
  const box = await openBox(ada, { cmd: sh("echo ran >> /marks/runs; echo up; sleep inf"), mounts });
  await listen((await box.logs({ follow: true })).stdout).until("up");
  await resetNode();
  await expectNothingLeft(release, box);
  await Promise.all(["gateway", "supervisor"].map(release.rolledOut));
  await eventually(async () => (await box.view()).status).toBe("stopped");
  expect(await box.info()).toMatchObject({
    reason: "lost",
    exitCode: null,
    generation: 1,
    problem: expect.stringMatching("a node's restart"),
  });
  expect(String(await box.files.read("/marks/runs"))).toBe("ran\n");
  await ada.call("sandboxes.start", { sandbox: box.id });
  await eventually(() => output(ada, box.id, "cat /marks/runs")).toBe("ran\nran");
});
