// Members, tokens and what each may have, beyond the least roles that matrix.test.ts holds.
import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { networkOf } from "../../src/gateway/access/rate-limit.ts";
import { Request } from "../../src/keeper/protocol.ts";
import { Writer } from "../../src/keeper/wire.ts";
import { failureOf, listen, sh } from "../support/streams.ts";
import { callerOf, outcomeOf, output, recordsOf, refusal, sharedGateway } from "./rig.ts";

const openOrg = sharedGateway();
const namesIn = ({ items }) => items.map(({ name }) => name);

async function minted({ gateway }, caller, input = {}) {
  const { token, id } = await caller.call("tokens.create", input);
  return Object.assign(await callerOf(gateway.url, token), { id });
}

/** A command that goes on, and that the caller is hearing from. */
async function openStream(caller, name) {
  const process = await (await (await caller.connect()).get(name)).exec(sh("echo open; sleep 600"));
  await listen(process.stdout.on("error", () => {})).until("open");
  return { ending: failureOf(process.wait()) };
}

test("an invite works once, and not when withdrawn, expired, or its maker or their token has gone", async () => {
  const org = await openOrg();
  const maker = await org.join("maker", "admin");
  const invite = (name) => maker.call("invites.create", { name, role: "viewer" });
  const accept = ({ link }) => org.admin.call("invites.accept", { code: new URL(link).hash.slice(1) });
  const [used, withdrawn, expired, orphaned] = await Promise.all([..."abcd"].map(invite));
  expect(await accept(used)).toMatchObject({ org: org.name, holder: "a", role: "viewer" });
  await maker.call("invites.revoke", { invite: withdrawn.id });
  org.gateway.sql("update invites set expires_at = 1 where id = ?", expired.id);
  for (const each of [used, withdrawn, expired]) await refusal("unauthenticated", accept(each));
  expect(namesIn(await maker.call("invites.list"))).toEqual(["d"]);
  await refusal("already_exists", invite("a"));
  const second = await minted(org, maker);
  const revoked = await second.call("invites.create", { name: "e" });
  await maker.call("tokens.revoke", { token: second.id });
  await refusal("unauthenticated", accept(revoked));
  await org.admin.call("members.remove", { member: "maker" });
  await refusal("unauthenticated", accept(orphaned));
});

test("only the hashes of tokens and invites are kept, and neither is shown again", async () => {
  const org = await openOrg();
  const ada = await org.join("ada", "admin");
  const code = (await ada.call("invites.create", { name: "bob" })).link.split("#")[1];
  await failureOf(ada.call("tokens.revoke", { token: ada.token }));
  const kept = recordsOf(org.gateway) + JSON.stringify([await ada.call("tokens.list"), await ada.call("invites.list")]);
  for (const secret of [ada.token, code]) {
    expect(kept).toContain(createHash("sha256").update(secret).digest("hex"));
    expect(kept).not.toContain(secret);
  }
});

test("no token makes a stronger one, by any way round", async () => {
  const org = await openOrg();
  const [admin] = [await org.join("ada", "admin"), await org.join("olga", "owner")];
  const [weak, brief] = [await minted(org, admin, { role: "viewer" }), await minted(org, admin, { expiry: "1h" })];
  const plain = await minted(org, await org.gateway.adminIn());
  for (const [caller, operation, input] of [
    [admin, "tokens.create", { role: "owner" }],
    [admin, "tokens.create", { platform_admin: true }],
    [admin, "invites.create", { name: "x", role: "owner" }],
    [admin, "members.update", { member: "ada", role: "owner" }],
    [admin, "members.update", { member: "ada", platform_admin: true }],
    [admin, "members.update", { member: "olga", role: "viewer" }],
    [admin, "members.remove", { member: "olga" }],
    [admin, "workspaces.create", { token_role: "owner" }],
    [admin, "orgs.update", { max_workspaces: 2 }],
    [weak, "tokens.create", { role: "member" }],
    [weak, "tokens.revoke", { token: brief.id }],
    [brief, "tokens.create", { expiry: "2h" }],
    [brief, "invites.create", { name: "x" }],
    [brief, "workspaces.create", { token_role: "admin" }],
    [plain, "orgs.create", { name: "x" }],
  ]) {
    expect(await outcomeOf(caller.call(operation, input)), `${operation} ${JSON.stringify(input)}`).toBe(
      "permission_denied",
    );
  }
  expect((await brief.call("tokens.create")).expires_at).toBe((await brief.call("whoami")).expires_at);

  const roles = () => Promise.all([admin, weak, brief].map(async (each) => (await each.call("whoami")).role));
  await org.admin.call("members.update", { member: "ada", role: "owner" });
  expect(await roles()).toEqual(["owner", "viewer", "admin"]);
  await org.admin.call("members.update", { member: "ada", role: "member" });
  expect(await roles()).toEqual(["member", "viewer", "member"]);
});

test("the last owner and the last platform admin stay", async () => {
  const org = await openOrg();
  const owner = await org.join("olga", "owner");
  expect(await refusal("conflict", owner.call("members.remove", { member: "olga" }))).toMatch("the last owner");
  const first = await org.gateway.adminIn();
  await refusal("conflict", first.call("members.update", { member: "admin", platform_admin: false }));
  await org.join("otto", "owner");
  await owner.call("members.remove", { member: "olga" });
});

test("a sandbox is its creator's and the admins', until it is shared", async () => {
  const org = await openOrg();
  const [ada, bob, admin, viewer] = await Promise.all(
    Object.entries({ ada: "member", bob: "member", cy: "admin", vi: "viewer" }).map((pair) => org.join(...pair)),
  );
  const { id } = await ada.call("sandboxes.create", { name: "box", labels: { a: "b" }, env: { KEY: "private" } });
  const sight = async (caller) => [
    ...(await Promise.all(
      ["box", id, id.slice(0, 6)].map((sandbox) => outcomeOf(caller.call("sandboxes.get", { sandbox }))),
    )),
    ...namesIn(await caller.call("sandboxes.list")),
    ...namesIn(await caller.call("sandboxes.list", { label: ["a=b"] })),
  ];
  const [whole, none] = [["ok", "ok", "ok", "box", "box"], Array(3).fill("not_found")];
  expect(await Promise.all([ada, admin, bob, viewer].map(sight))).toEqual([whole, whole, none, none]);

  await ada.call("sandboxes.share", { sandbox: "box", shared: true });
  expect(await Promise.all([bob, viewer].map(sight))).toEqual([whole, whole]);
  expect(await output(bob, "box", "echo $KEY")).toBe("private");
  await refusal("permission_denied", bob.call("sandboxes.remove", { sandbox: "box" }));
  await refusal("permission_denied", bob.call("sandboxes.share", { sandbox: "box", shared: false }));
  const watched = await (await viewer.connect()).get("box");
  expect(JSON.stringify(await watched.info())).not.toContain("private");
  await refusal("permission_denied", watched.run(["true"]));
  await refusal("permission_denied", watched.files.read("/etc/passwd"));
});

test("a shared sandbox that has secrets is forked only by those who own it", async () => {
  const org = await openOrg();
  const [ada, bob] = [await org.join("ada"), await org.join("bob")];
  const secrets = [{ name: "KEY", value: "a long value", hosts: ["a.test"] }];
  await ada.call("sandboxes.create", { name: "plain", shared: true, start: false });
  await ada.call("sandboxes.create", { name: "keyed", shared: true, start: false, secrets });
  const fork = (caller, sandbox) => outcomeOf(caller.call("sandboxes.fork", { sandbox, forks: [{}] }));
  expect([await fork(bob, "plain"), await fork(ada, "keyed")]).toEqual(["ok", "ok"]);
  expect(await fork(bob, "keyed")).toBe("permission_denied");
});

test("the relay passes on no request that the API would have recorded", async () => {
  const org = await openOrg();
  const ada = await org.join("ada");
  await ada.call("sandboxes.create", { name: "box" });
  const tunnel = await ada.client.tunnel({ sandbox: "box", generation: 1 }, new AbortController().signal);
  const refused = new Promise((resolve) => Object.assign(tunnel, { onRefusal: resolve }));
  tunnel.resume().write(new Writer().u32(0).frame(1, Request.stop));
  expect(await refused).toMatchObject({ code: "permission_denied" });
  tunnel.destroy();
  expect((await org.audit()).at(-1)).toMatchObject({ action: "keeper.connect", target: "box", outcome: "refused" });
  expect((await ada.call("sandboxes.get", { sandbox: "box" })).status).toBe("running");
});

test("orgs have their own names, volumes and ids", async () => {
  const [one, other] = [await openOrg(), await openOrg()];
  const [ada, bob] = [await one.join("ada", "owner"), await other.join("ada", "owner")];
  const request = { name: "box", mounts: [{ volume: "data", target: "/data" }] };
  const [{ id }] = [await ada.call("sandboxes.create", request), await bob.call("sandboxes.create", request)];
  await output(ada, "box", "touch /data/own");
  expect(await output(bob, "box", `ls /data; ls ${one.gateway.home} 2> /dev/null || true`)).toBe("");
  for (const sandbox of [id, id.slice(0, 8)]) await refusal("not_found", bob.call("sandboxes.remove", { sandbox }));
  await refusal("not_found", bob.call("tokens.revoke", { token: (await ada.call("whoami")).token_id }));
  expect(namesIn(await bob.call("orgs.list"))).toEqual([other.name]);
});

test.each([
  ["its token is revoked", "unauthenticated", ({ ada, own }) => ada.call("tokens.revoke", { token: own.id })],
  ["its member is removed", "unauthenticated", ({ admin }) => admin.call("members.remove", { member: "ada" })],
  [
    "its member is made a viewer",
    "permission_denied",
    ({ admin }) => admin.call("members.update", { member: "ada", role: "viewer" }),
  ],
  [
    "the sandbox is no longer shared",
    "permission_denied",
    ({ admin }) => admin.call("sandboxes.share", { sandbox: "box", shared: false }),
  ],
])("a stream ends when %s, and others' go on", async (_, code, change) => {
  const org = await openOrg();
  const [ada, { admin }] = [await org.join("ada"), org];
  const own = await minted(org, ada);
  await admin.call("sandboxes.create", { name: "box", shared: true, allow: ["a.test"] });
  const [{ ending }, kept] = [
    await openStream(own, "box"),
    await (await (await admin.connect()).get("box")).exec(["cat"], { stdin: true }),
  ];
  const running = failureOf(own.call("commands.run", { sandbox: "box", command: ["sleep", "601"] }));
  await expect.poll(async () => JSON.stringify(await admin.call("commands.list", { sandbox: "box" }))).toContain("601");
  await change({ admin, ada, own });
  expect([(await ending).code, (await running).code]).toEqual([code, code]);
  kept.stdin.write("still here");
  await listen(kept.stdout).until("still here");
  await kept.kill();
});

test("a token that expires ends its streams then, and its refusal is recorded", async () => {
  const org = await openOrg();
  const brief = await minted(org, await org.join("ada"));
  await brief.call("sandboxes.create", { name: "box" });
  const runtime = await brief.connect();
  org.gateway.sql("update tokens set expires_at = ? where id = ?", Date.now() + 1500, brief.id);
  const waiting = runtime.get("box").then((box) => box.run(["sleep", "600"]));
  expect(await refusal("unauthenticated", waiting)).toMatch("expired");
  await refusal("unauthenticated", brief.call("sandboxes.list"));
  expect((await org.audit()).at(-1)).toMatchObject({ actor: "ada", action: "sandboxes.list", outcome: "refused" });
});

test("changes, commands, attachments and refusals are audited, without what may be secret", async () => {
  const org = await openOrg();
  const [ada, secret] = [await org.join("ada"), "hunter2-hunter2"];
  const before = (await org.audit()).length;
  const box = await (await ada.connect()).create({ name: "box", cmd: ["sleep", "600"], env: { KEY: secret } });
  await box.start();
  await box.run(["echo", secret], { env: { OTHER: secret } });
  (await box.attach()).detach();
  await output(ada, "box", `: ${secret}`);
  await ada.call("files.write", { sandbox: "box", path: "/tmp/file", content: secret });
  await failureOf(ada.call("secrets.set", { secret: "KEY", value: secret }));
  await org.admin.call("secrets.set", { secret: "KEY", value: secret });
  await failureOf(org.admin.call("secrets.set", { secret: `KEY=${secret}`, value: "x" }));
  await failureOf(ada.call("images.push", { image: `ada:${secret}@a.test/image` }));
  await failureOf(ada.call("volumes.remove", { volume: "missing" }));
  await failureOf(ada.call("members.remove", { member: "bob" }));
  await box.remove({ force: true });
  const entries = (await org.audit()).slice(before);
  expect(entries.map(({ actor, action, target, outcome }) => `${actor} ${action} ${target} ${outcome}`)).toEqual([
    "ada sandboxes.create box done",
    "ada sandboxes.start box done",
    "ada commands.exec box done",
    "ada commands.attach box done",
    "ada commands.run box done",
    "ada files.write box done",
    "ada secrets.set null refused",
    "default/admin secrets.set KEY done",
    "default/admin secrets.set null refused",
    "ada images.push null refused",
    "ada volumes.remove missing refused",
    "ada members.remove bob refused",
    "ada sandboxes.remove box done",
  ]);
  expect(entries[2].detail.program).toBe("echo");
  await (await ada.connect()).run(["true"], { name: "brief" });
  expect(await org.audit()).toContainEqual(expect.objectContaining({ action: "sandboxes.remove", target: "brief" }));
  expect(JSON.stringify(entries) + org.gateway.process.stderr.text).not.toContain(secret);
});

test("nothing is changed or run if its entry cannot be written", async () => {
  const org = await openOrg();
  const ada = await org.join("unrecorded", "admin");
  const box = await (await ada.connect()).create({ name: "box" });
  await box.start();
  const state = async () => [
    await output(org.admin, "box", "ls /tmp"),
    ...(await Promise.all(
      ["sandboxes.list", "tokens.list", "workspaces.list", "orgs.get"].map((name) => org.admin.call(name)),
    )),
  ];
  const before = await state();
  org.gateway.sql(
    "create trigger full before insert on audit when new.actor = 'unrecorded' begin select raise(fail, 'full'); end",
  );
  for (const attempt of [
    () => ada.call("sandboxes.create"),
    () => ada.call("sandboxes.stop", { sandbox: "box" }),
    () => ada.call("sandboxes.remove", { sandbox: "box" }),
    () => ada.call("tokens.create"),
    () => ada.call("orgs.update", { sandbox_idle: "5m" }),
    () => ada.call("workspaces.create"),
    () => ada.call("commands.run", { sandbox: "box", command: ["touch", "/tmp/ran"] }),
    () => box.run(["touch", "/tmp/ran"]),
  ]) {
    expect(await outcomeOf(attempt()), String(attempt)).toBe("internal");
  }
  org.gateway.sql("drop trigger full");
  expect(await state()).toEqual(before);
});

test("a stranger is counted by their IPv4 address however it is written, or by their IPv6 network", () => {
  const countOf = (...addresses) => new Set(addresses.map(networkOf)).size;
  expect(countOf("192.0.2.1", "::ffff:192.0.2.1")).toBe(1);
  expect(countOf("2001:db8::1", "2001:db8::ffff:0:0:2")).toBe(1);
  expect(countOf("::ffff:192.0.2.1", "::ffff:192.0.2.2", "2001:db8::1", "2001:db8:0:1::1", "unknown")).toBe(5);
});
