// Whose keys a host is reached with, and which of its own keys are believed.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseDestination } from "../../src/hosts/ssh/destination.ts";
import { output, refusal, sharedGateway, startGateway } from "../gateway/rig.ts";
import { tempFolder, testWith } from "../support/machine.ts";
import { start } from "../support/programs.ts";
import { addHost, hostStatus, newTerminal, SSH, startHost } from "./rig.ts";
import { makeKey } from "./sshd.js";

const openOrg = sharedGateway();
const sshTest = testWith(...SSH);

function fingerprintOf(server) {
  return execFileSync("ssh-keygen", ["-lf", server.at("host_key.pub")], { encoding: "utf8" }).split(" ")[1];
}

async function changeKey(server) {
  makeKey(server.at("host_key"));
  server.signal("SIGHUP");
  const offered = () => start(["ssh-keyscan", "-p", String(server.port), server.address]).done;
  const key = fs.readFileSync(server.at("host_key.pub"), "utf8").trim();
  await expect.poll(async () => (await offered()).stdout).toContain(key);
  server.killConnections();
}

test("a destination has a user, a host and a port, and nothing that ssh or a shell could take for more", () => {
  expect(["build", " ada@build.test:2222 ", "ssh://a@b@[::1]:22/", "fd00::1"].map(parseDestination)).toEqual([
    { user: null, host: "build", port: null },
    { user: "ada", host: "build.test", port: 2222 },
    { user: "a@b", host: "::1", port: 22 },
    { user: null, host: "fd00::1", port: null },
  ]);
  const bad = [
    "-oProxyCommand=x",
    "a@-oX",
    "-l@a",
    "a b",
    "$(id)",
    "a`id`@b",
    "a:hunter2@b",
    "a:0",
    "a:65536",
    "a\nb",
    "%h",
    "@a",
    "",
  ];
  for (const text of bad) expect(() => parseDestination(text), text).toThrow(/^A destination is (?!.*hunter2)/);
});

sshTest("a new key is shown for a decision, and a changed one is refused even where ssh would only warn", async () => {
  const [{ admin }, server] = await Promise.all([openOrg(), startHost()]);
  fs.writeFileSync(server.at("known_hosts"), "# with no newline");
  const fingerprint = fingerprintOf(server);
  expect(await admin.call("hosts.create", { name: "one", ...server.given })).toMatchObject({
    status: "untrusted",
    offered_key: { type: "ssh-ed25519", fingerprint },
  });
  expect(fs.existsSync(server.path(".holdfast"))).toBe(false);
  await refusal("conflict", admin.call("hosts.trust", { host: "one", fingerprint: "SHA256:other" }));
  expect(await admin.call("hosts.trust", { host: "one", fingerprint })).toMatchObject({ status: "connected" });
  expect(await server.run("echo ssh knows it too")).toBe("ssh knows it too");
  const terminal = await newTerminal(admin, { host: "one" });

  fs.appendFileSync(server.given.ssh_config, "StrictHostKeyChecking no\n");
  await changeKey(server);
  expect(await server.run("echo ssh goes on")).toBe("ssh goes on");
  await hostStatus(admin, "one").toBe("refused");
  await refusal("conflict", admin.call("hosts.trust", { host: "one", fingerprint: fingerprintOf(server) }));
  expect(await terminal.get()).toMatchObject({ status: "unknown" });
  expect(server.shells()).toMatchObject([{ pid: terminal.pid }]);
});

sshTest("an org's host has the org's key and known_hosts, and only the addresses that are open to it", async () => {
  const [org, server] = await Promise.all([openOrg(), startHost()]);
  const [{ admin }, member, viewer] = [org, await org.join("ada"), await org.join("vi", "viewer")];
  const [place, host] = [`127.0.0.1:${server.port}`, "theirs"];
  const add = (more = {}) => member.call("hosts.create", { name: host, destination: `dev@${place}`, ...more });
  expect(await refusal("permission_denied", add())).toContain("open_ranges");
  await admin.call("orgs.update", { open_ranges: [place] });
  for (const more of [{ identity: "gateway" }, { ssh_config: server.given.ssh_config }])
    expect(await refusal("permission_denied", add(more))).toContain("platform admin");

  const { offered_key, identity } = await add();
  expect([identity, offered_key.fingerprint]).toEqual(["org", fingerprintOf(server)]);
  expect((await member.call("hosts.trust", { host, fingerprint: offered_key.fingerprint })).problem).toContain(
    "holdfast host key",
  );
  const { public_key } = await member.call("hosts.publicKey");
  expect(public_key).not.toBe((await (await openOrg()).admin.call("hosts.publicKey")).public_key);
  fs.appendFileSync(server.at("authorized_keys"), public_key);
  expect(await member.call("hosts.connect", { host })).toMatchObject({ status: "connected" });
  const terminal = await newTerminal(member, { host });
  await terminal.enter("echo $((6 * 7))", "42");

  // The operator's hosts are not the org's, and a box's token has none at all.
  await addHost(admin, "operators", server);
  const own = await newTerminal(admin, { host: "operators" });
  const names = async (caller) => (await caller.call("hosts.list")).items.map(({ name }) => name);
  expect([await names(admin), await names(member), await names(viewer)]).toEqual([
    ["local", host, "operators"],
    [host],
    [host],
  ]);
  expect((await member.call("terminals.list")).items.map(({ id }) => id)).toEqual([terminal.id]);
  await refusal("not_found", member.call("terminals.read", { terminal: own.id }));
  await refusal("not_found", viewer.call("terminals.read", { terminal: terminal.id }));
  await refusal("not_found", member.call("terminals.create", { host: "operators" }));
  await refusal("permission_denied", member.call("terminals.create", { host: "local" }));
  await refusal("permission_denied", (await org.join("bob")).call("hosts.remove", { host, force: true }));
  await member.call("workspaces.create", { name: "dev" });
  const token = await output(member, "dev", '. /etc/profile; cat "$HOLDFAST_TOKEN_FILE"');
  const asBox = (path) => member.fetch(`/orgs/${org.name}${path}`, { headers: { authorization: `Bearer ${token}` } });
  for (const path of ["/hosts", "/terminals"]) expect(await (await asBox(path)).json()).toEqual({ items: [] });
  expect((await asBox(`/hosts/${host}/files?path=.`)).status).toBe(404);

  await changeKey(server);
  await hostStatus(member, host).toBe("refused");
  const renewed = await admin.call("hosts.forgetKey", { host });
  await member.call("hosts.trust", { host, fingerprint: renewed.offered_key.fingerprint });
  await terminal.becomes({ status: "live", pid: terminal.pid });

  await admin.call("orgs.update", { open_ranges: [] });
  await expect.poll(async () => (await member.call("hosts.get", { host })).problem).toContain("closed to this org");
  expect(await terminal.get()).toMatchObject({ status: "unknown" });
});

testWith(...SSH, "ssh-agent")(
  "jump hosts and agents work, and a forwarded agent is there again after a cut",
  async () => {
    const [jump, server, folder] = [await startHost(), await startHost(), tempFolder()];
    const agent = start(["ssh-agent", "-D", "-a", join(folder, "agent")]);
    await agent.stdout.until(/SSH_AUTH_SOCK/);
    const env = { SSH_AUTH_SOCK: join(folder, "agent") };
    await start(["ssh-add", jump.at("key"), server.at("key")], { env }).done;
    const entry = (name, { port }) => `Host ${name}\nHostName 127.0.0.1\nPort ${port}\n`;
    const known = join(folder, "known");
    const usual = `Host *\nUser dev\nIdentityFile none\nUserKnownHostsFile ${known}\n`;
    // A tunnel that cannot be had, and a command of the config's own, would each end a plain ssh.
    const awkward = `LocalForward ${jump.port} a:1\nExitOnForwardFailure yes\nRemoteCommand exit\nRequestTTY force\n`;
    const ssh_config = join(folder, "config");
    fs.writeFileSync(
      ssh_config,
      `${entry("far", server)}ProxyJump jump\nForwardAgent yes\n${awkward}${entry("jump", jump)}${usual}`,
    );
    const { admin } = await startGateway({ env });
    expect((await admin.call("hosts.create", { name: "far", destination: "far", ssh_config })).problem).toContain(
      "jump host",
    );
    fs.copyFileSync(jump.at("known_hosts"), known);
    const { offered_key } = await admin.call("hosts.connect", { host: "far" });
    await admin.call("hosts.trust", { host: "far", fingerprint: offered_key.fingerprint });
    expect(offered_key.fingerprint).toBe(fingerprintOf(server));

    const terminal = await newTerminal(admin, { host: "far" });
    await terminal.enter("echo before $(ssh-add -l | grep -c ED25519)", "before 2");
    const { since } = await admin.call("hosts.get", { host: "far" });
    jump.killConnections();
    await expect.poll(async () => (await admin.call("hosts.get", { host: "far" })).since).not.toBe(since);
    await terminal.becomes({ status: "live" });
    await terminal.enter("echo after $(ssh-add -l | grep -c ED25519)", "after 2");
  },
);
