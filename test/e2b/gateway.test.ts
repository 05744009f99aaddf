// E2B's face is held to the gateway's tokens, roles, quotas and audit, and has its images and its ingress.
import { once } from "node:events";
import { Sandbox, Template } from "e2b";
import { expect, test } from "vitest";
import { WebSocket } from "ws";
import { createAuthority, issue } from "../../src/egress/tls/authority.ts";
import { callerOf, outcomeOf, recordsOf, startGateway } from "../gateway/rig.ts";
import { debianWith } from "../images/debian.ts";
import { DEV, imageWith } from "../images/support.ts";
import { LONG_LEASE } from "../pool/rig.ts";
import { DEBIAN, ROOT, testWith } from "../support/machine.ts";
import { POSTGRES, startPostgres } from "../support/postgres.ts";
import { startRegistry, writeLayout } from "../support/registry.ts";
import { failureOf } from "../support/streams.ts";
import { actAs, ask, begin, headersFor, printed, sharedOrgs, thrown } from "./rig.ts";

const openOrg = sharedOrgs();
const BACKGROUND = { background: true, timeoutMs: 0 };

test("`holdfast e2b env` is all that a program needs, even for more than 200 streams", async () => {
  const { ada, admin, key } = await openOrg();
  const program = `import { Sandbox } from "e2b";
    const { commands } = await Sandbox.create({ timeoutMs: 600000 });
    await Promise.all(Array.from({ length: 201 }, () => commands.run("exec sleep 600", { background: true, timeoutMs: 0 })));
    console.log((await commands.list()).length);
    process.exit()`;
  const script = `unset \${!E2B_*}; all=$(holdfast e2b env) && eval "$all" && node --input-type=module -e '${program}'`;
  expect(await admin.cli.shell(script, { cwd: ROOT })).toEqual({ status: 0, stdout: "201\n", stderr: "" });
  // A platform admin's key is for the org that they were acting in.
  expect((await admin.call("sandboxes.list")).items).toHaveLength(1);
  expect((await ada.cli.json("e2b env --json")).E2B_API_KEY).toBe(key);
  expect(key).toMatch(/^e2b_[\da-f]{40}$/);
});

test("a key has its token's role and org, and opens nothing else", async () => {
  const { gateway, ada, admin, join, key } = await openOrg();
  const sandbox = await Sandbox.create();
  const { sandboxId } = sandbox;
  const listed = async () => (await Sandbox.list().nextItems()).length;
  const native = await ada.call("sandboxes.create", {});
  expect([await listed(), await Sandbox.kill(native.id)]).toEqual([1, false]);
  expect((await ask("/api/v1/whoami", { headers: { authorization: `Bearer ${key}` } })).status).toBe(401);
  expect((await Sandbox.list({ apiKey: ada.token }).nextItems()).length).toBe(1);
  const other = `${key.slice(0, -1)}${key.endsWith("0") ? 1 : 0}`;
  for (const apiKey of [other, `${key}${Buffer.from("default").toString("hex")}`, `e2b_${sandbox.envdAccessToken}`])
    expect(await thrown("AuthenticationError", Sandbox.create({ apiKey }))).toContain("holdfast e2b env");

  const [bob, vic] = [await join("bob"), await join("vic", "viewer")];
  for (const stranger of [bob, vic, await gateway.join("eve", "owner")]) {
    await actAs(stranger);
    await thrown("SandboxNotFoundError", Sandbox.getInfo(sandboxId));
    expect(await listed()).toBe(0);
  }
  await ada.call("sandboxes.share", { sandbox: sandboxId, shared: true });
  await actAs(vic);
  expect(await listed()).toBe(1);
  for (const work of [() => Sandbox.create(), () => Sandbox.connect(sandboxId), () => Sandbox.pause(sandboxId)])
    expect((await failureOf(work())).message).toMatch(/403.*role member/);
  await actAs(bob);
  const bobs = await Sandbox.connect(sandboxId);
  const running = await bobs.commands.run("sleep 600", BACKGROUND);
  for (const work of [() => bobs.kill(), () => bobs.updateNetwork({})])
    expect((await failureOf(work())).message).toContain("is ada's");
  await admin.call("members.update", { member: "bob", role: "viewer" });
  expect((await failureOf(running.wait())).message).toContain("role member");
  expect((await failureOf(bobs.commands.sendStdin(running.pid, "x"))).message).toContain("role member");
  expect(await sandbox.commands.list()).toHaveLength(1);
});

test("an access token is for one sandbox, and ends with the token that it came from", async () => {
  const { gateway, ada } = await openOrg();
  const { id, token } = await ada.call("tokens.create");
  await actAs(await callerOf(gateway.url, token));
  const [sandbox, other] = [await Sandbox.create(), await Sandbox.create()];
  const read = async (headers) => (await ask("/files?path=/etc/hostname", { headers })).status;
  const host = sandbox.getHost(49983);
  expect([await read(headersFor(sandbox)), await read({ host, "x-access-token": sandbox.envdAccessToken })]).toEqual([
    200, 200,
  ]);
  expect(await read(headersFor({ sandboxId: other.sandboxId, envdAccessToken: sandbox.envdAccessToken }))).toBe(401);
  expect([await read({ "e2b-sandbox-id": sandbox.sandboxId }), await read({ "e2b-sandbox-id": "gone" })]).toEqual([
    401, 502,
  ]);
  // That name never leads to the gateway itself.
  for (const path of ["/", "/healthz", "/v2/sandboxes"])
    expect((await ask(path, { headers: { host } })).status).toBe(501);

  const [running, url] = [
    await sandbox.commands.run("sleep 600", BACKGROUND),
    await sandbox.downloadUrl("/etc/hostname"),
  ];
  expect((await ask(url)).status).toBe(200);
  await ada.call("tokens.revoke", { token: id });
  for (const work of [() => running.wait(), () => sandbox.commands.run("true"), () => sandbox.getInfo()])
    await thrown("AuthenticationError", work());
  expect((await ask(url)).status).toBe(401);
});

test("quotas hold, and the audit log has each act and no secret", async () => {
  const { gateway, audit, key } = await openOrg({ quotas: { boxes: 2 } });
  const rules = { "api.test": [{ transform: { headers: { "X-Key": "secret-header" } } }] };
  const sandbox = await Sandbox.create({ network: { rules } });
  await sandbox.commands.run("echo secret-argument", { envs: { A: "secret-variable" } });
  await sandbox.files.write("a", "secret-content");
  await sandbox.files.read("a");
  await sandbox.setTimeout(60_000);
  for (const work of [() => sandbox.fork({ count: 2 }), () => Sandbox.create().then(() => Sandbox.create())])
    expect(await thrown("RateLimitError", work())).toContain("quota of boxes is 2");
  await sandbox.kill();
  const entries = (await audit()).filter(({ actor }) => actor === "ada");
  const ofSandbox = entries.filter(({ detail, outcome }) => detail.id === sandbox.sandboxId && outcome === "done");
  expect(ofSandbox.map(({ action, detail }) => [action, detail.program ?? detail.path ?? []].flat().join(" "))).toEqual(
    [
      "sandboxes.create",
      "commands.start /bin/bash",
      "files.upload /home/user/a",
      "files.download /home/user/a",
      "sandboxes.extend",
      "sandboxes.remove",
    ],
  );
  expect(entries.filter(({ outcome }) => outcome === "refused").map(({ action }) => action)).toEqual([
    "sandboxes.fork",
    "sandboxes.create",
  ]);
  expect(recordsOf(gateway)).not.toMatch(
    new RegExp(`secret-(header|argument|variable|content)|${key}|${sandbox.envdAccessToken}`),
  );
});

test("a snapshot is a template that outlives its sandbox, and only a snapshot can be deleted as one", async () => {
  const { ada } = await openOrg();
  const [origin, other] = [await Sandbox.create(), await Sandbox.create()];
  await origin.files.write("a", "saved");
  const made = [
    await origin.createSnapshot(),
    await origin.createSnapshot({ name: "team/mine" }),
    await Sandbox.createSnapshot(other.sandboxId, { name: "team/mine:v2" }),
  ];
  const [unnamed, named, tagged] = made.map(({ snapshotId }) => snapshotId);
  expect(made[1]).toEqual({ snapshotId: "team/mine:latest", names: ["team/mine:latest"] });
  const listed = async (paginator) => (await paginator.nextItems()).map(({ snapshotId }) => snapshotId);
  const paged = Sandbox.listSnapshots({ limit: 2 });
  expect([await listed(paged), await listed(paged), paged.hasNext]).toEqual([[tagged, named], [unnamed], false]);
  expect(await listed(origin.listSnapshots())).toEqual([named, unnamed]);
  expect(await listed(Sandbox.listSnapshots({ name: "team/mine" }))).toEqual([tagged, named]);
  expect(await listed(Sandbox.listSnapshots({ name: tagged }))).toEqual([tagged]);
  expect((await failureOf(origin.createSnapshot({ name: "base" }))).message).toContain("another name");
  await origin.kill();

  const copy = await Sandbox.create(unnamed);
  expect(await Promise.all(["base", "team/mine", "none"].map((name) => Template.exists(name)))).toEqual([
    true,
    true,
    false,
  ]);
  await ada.call("images.tag", { image: named, name: "image" });
  const deleted = [];
  for (const name of [unnamed, unnamed, "team/mine", "image", "Not a name"])
    deleted.push(await Sandbox.deleteSnapshot(name));
  expect(deleted).toEqual([true, false, true, false, false]);
  expect(await printed(copy, "echo $(whoami) $(cat a) $(stat -c %U a)")).toBe("user saved user");
  expect((await failureOf(Sandbox.create(unnamed))).message).toMatch(/404.*was not found/);
  await ada.call("images.remove", { image: tagged });
  expect(await listed(Sandbox.listSnapshots())).toEqual([]);
});

testWith(DEBIAN, "busybox")(
  "an image is given the user, its own PATH and sudo, and `base` is the org's image",
  async () => {
    const { admin } = await openOrg();
    const tag = async (source, name) =>
      admin.call("images.tag", { image: (await admin.call("images.pull", { image: source })).digest, name });
    await tag(
      `oci:${writeLayout({ latest: debianWith({ Env: ["PATH=/opt/it's:/usr/bin:/bin", "HOME=/root"] }) })}`,
      "debian",
    );
    await admin.call("orgs.update", { image: "debian" });
    const sandbox = await Sandbox.create({ volumeMounts: { "/data": "data" } });
    const script = "echo $(id) $PWD $HOME $PATH $(stat -c %U .) $(sudo -n whoami); touch /data/a";
    expect(await sandbox.commands.run(script)).toMatchObject({
      stdout:
        "uid=1000(user) gid=1000(user) groups=1000(user) /home/user /home/user /opt/it's:/usr/bin:/bin user root\n",
      stderr: "",
    });
    expect([(await sandbox.getInfo()).volumeMounts, await sandbox.commands.list()]).toEqual([
      [{ name: "data", path: "/data" }],
      [],
    ]);

    // Its first free id, and sh for the bash that it lacks.
    await tag(imageWith({ User: "dev" }, DEV), "small");
    const small = await Sandbox.create("small");
    const [fork] = await small.fork();
    expect(await printed(fork, "id; grep -c ^user: /etc/passwd")).toBe(
      "uid=1002(user) gid=1002(user) groups=1002(user)\n1",
    );
    expect(await printed(small, "echo $(id -Gn) $PWD", { user: "dev" })).toBe("dev staff /home/dev");
    const own = [{ path: "etc/passwd", contents: "user:x:70:70::/work:/bin/sh" }];
    await tag(imageWith({}, own), "own");
    expect(await printed(await Sandbox.create("own"), "echo $(id -u) $PWD $(stat -c %u .)")).toBe("70 /work 70");
  },
);

testWith("docker-registry")("a template that cannot be had is told of as that, and leaves nothing", async () => {
  const registry = await startRegistry();
  const { ada } = await openOrg({ open_ranges: ["127.0.0.1"] });
  expect((await failureOf(Sandbox.create(`${registry.host}/none`))).message).toMatch(
    /404: The template ".*none" was not found/,
  );
  expect((await failureOf(Sandbox.create("rootfs:/"))).message).toMatch(/403.*no path of the host/);
  expect((await ada.call("sandboxes.list")).items).toEqual([]);
});

testWith(...POSTGRES)("on PostgreSQL, one gateway serves what was begun through another", async () => {
  const [env, flags] = [{ HOLDFAST_DATABASE: (await startPostgres()).database() }, ["--no-supervisor", ...LONG_LEASE]];
  const first = await startGateway({ env, flags });
  const second = await startGateway({ env, flags, home: first.home });
  await actAs(first.admin);
  const { sandboxId, commands } = await Sandbox.create({ metadata: { a: "b" }, lifecycle: { onTimeout: "pause" } });
  const cat = await commands.run("cat", { ...BACKGROUND, stdin: true });
  const { snapshotId } = await Sandbox.createSnapshot(sandboxId, { name: "saved" });

  await actAs(second.admin);
  await Sandbox.setTimeout(sandboxId, 0);
  const query = { metadata: { a: "b" }, state: ["paused"], template: "base", startedAfter: new Date(0) };
  await expect.poll(() => Sandbox.list({ query }).nextItems()).toMatchObject([{ sandboxId }]);
  const url = await (await Sandbox.connect(sandboxId)).downloadUrl("/etc/hostname");
  expect(await (await fetch(url.replace(second.url, first.url))).text()).toBe("holdfast\n");
  const again = await (await Sandbox.connect(sandboxId)).commands.connect(cat.pid);
  await cat.sendStdin("across");
  await cat.closeStdin();
  expect((await again.wait()).stdout).toBe("across");
  expect(await Sandbox.listSnapshots({ name: "saved" }).nextItems()).toMatchObject([{ snapshotId }]);
  expect([await Sandbox.deleteSnapshot("saved"), await Sandbox.kill(sandboxId)]).toEqual([true, true]);
});

const SERVER = `const answer = (request, response) => response.setHeader("cache-control", "max-age=9").setHeader("cdn-cache-control", "max-age=9").end(JSON.stringify(request.headers));
  const plain = require("http").createServer((request, response) => (request.url === "/held" ? response.write("x") : answer(request, response)));
  plain.on("upgrade", ({ headers }, socket) => socket.end("HTTP/1.1 101 OK\\r\\nConnection: Upgrade\\r\\nUpgrade: websocket\\r\\nSec-WebSocket-Accept: " +
    require("crypto").createHash("sha1").update(headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest("base64") + "\\r\\n\\r\\n"));
  require("https").createServer(JSON.parse(process.env.TLS), answer).listen(8443, () => plain.listen(8000, () => console.log("up")))`;

async function serving(options) {
  const sandbox = await Sandbox.create({
    ...options,
    envs: { SERVER, TLS: JSON.stringify(issue(createAuthority("A box"), "a.test")) },
  });
  const server = await sandbox.commands.run('node -e "$SERVER"', BACKGROUND);
  await expect.poll(() => server.stdout + server.stderr).toBe("up\n");
  await server.disconnect();
  return { sandbox, get: (port, headers) => ask("/", { headers: { host: sandbox.getHost(port), ...headers } }) };
}

test("getHost leads to a port, by name or by headers, and traffic wakes a sandbox that has asked for that", async () => {
  const { gateway, ada, key } = await openOrg();
  const { sandbox, get } = await serving({
    lifecycle: { onTimeout: "pause", autoResume: true },
    network: { httpsPorts: [8443] },
  });
  expect(JSON.parse((await get(8000)).text)).toMatchObject({
    host: "localhost:8000",
    "x-forwarded-host": sandbox.getHost(8000),
  });
  expect([(await get(8443)).status, (await get(9)).status]).toEqual([200, 502]);
  await once(new WebSocket(gateway.url.replace("http", "ws"), { headers: { host: sandbox.getHost(8000) } }), "open");
  const headers = { "e2b-sandbox-id": sandbox.sandboxId, "e2b-sandbox-port": "8000" };
  // On the gateway's own name, its answer is neither kept nor run.
  expect((await ask("/", { headers })).headers).toMatchObject({
    "cache-control": "no-store",
    "content-security-policy": expect.stringContaining("sandbox"),
  });
  expect((await ask("/", { headers })).headers).not.toHaveProperty("cdn-cache-control");
  expect((await get(8000)).headers).toMatchObject({ "cache-control": "max-age=9", "cdn-cache-control": "max-age=9" });
  const toldOf = async (key, token) => {
    const told = JSON.parse(
      (await get(8000, { "x-api-key": key, authorization: `Bearer ${key}`, "x-access-token": token })).text,
    );
    return ["x-api-key", "authorization", "x-access-token"].filter((name) => name in told).length;
  };
  expect([
    await toldOf("the app's", "own"),
    await toldOf(key, sandbox.envdAccessToken),
    await toldOf(ada.token, "own"),
  ]).toEqual([3, 0, 1]);

  // From an address of their own, since the other tests share this gateway.
  const visit = async (headers) => (await ask("/", { headers, localAddress: "127.0.0.9" })).status;
  let count = 0;
  const wrongId = () => `${count++}`.padStart(12, "0");
  const answersTo = async (guess) => new Set(await Promise.all(Array.from({ length: 60 }, () => visit(guess()))));
  expect(await visit(headers)).toBe(200);
  expect(await answersTo(() => ({ host: `8000-${"f".repeat(12)}.localhost` }))).toEqual(new Set([404]));
  await expect.poll(() => answersTo(() => ({ host: `8000-${wrongId()}.localhost` }))).toContain(429);
  await expect.poll(() => answersTo(() => ({ ...headers, "e2b-sandbox-id": wrongId() }))).toContain(429);
  // A right guess is refused with the wrong ones, but not to whoever had it already.
  const newcomer = () => ({ ...headers, "x-forwarded-for": `forged, ${count++}` });
  const afterFlood = () => answersTo(() => ({ ...headers, "e2b-sandbox-id": wrongId() })).then(() => visit(newcomer()));
  await expect.poll(afterFlood).toBe(429);
  expect(await visit(headers)).toBe(200);

  await sandbox.pause();
  expect([(await get(8000)).status, await sandbox.isRunning()]).toEqual([200, true]);
  await sandbox.kill();
  expect([(await get(8000)).status, (await ask("/", { headers })).status]).toEqual([404, 502]);
});

test("ports that are not public need the traffic token, and other boxes have none", async () => {
  const { ada, admin } = await openOrg();
  const network = { allowPublicTraffic: false, maskRequestHost: "app.test:$" + "{PORT}" };
  const { sandbox, get } = await serving({ network });
  const pass = (token) => ({ "e2b-traffic-access-token": token });
  const seen = JSON.parse((await get(8000, pass(sandbox.trafficAccessToken))).text);
  expect([seen.host, Object.keys(seen).filter((name) => name.startsWith("e2b"))]).toEqual(["app.test:8000", []]);
  const other = await Sandbox.create({ network });
  for (const headers of [{}, pass(other.trafficAccessToken), pass(sandbox.envdAccessToken)])
    expect((await get(8000, headers)).status).toBe(403);
  expect((await sandbox.getInfo()).network).toMatchObject(network);
  await sandbox.pause();
  expect(await get(8000, pass(sandbox.trafficAccessToken))).toMatchObject({
    status: 502,
    text: expect.stringContaining("paused"),
  });
  await sandbox.connect();

  const { id } = await ada.call("sandboxes.create", {});
  expect((await ask("/", { headers: { host: `8000-${id}.localhost` } })).status).toBe(404);
  const held = await begin("/held", { headers: { host: sandbox.getHost(8000), ...pass(sandbox.trafficAccessToken) } });
  const cut = outcomeOf(held.toArray());
  await admin.call("members.remove", { member: "ada" });
  expect([await cut, (await get(8000, pass(sandbox.trafficAccessToken))).status]).toEqual(["ECONNRESET", 403]);
});
