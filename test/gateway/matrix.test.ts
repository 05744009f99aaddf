// Every operation, with every role, with no token and from another org. The roles here are the specification.
import * as fs from "node:fs";
import { Readable } from "node:stream";
import { expect, onTestFinished } from "vitest";
import { z } from "zod";
import { OPERATION_NAMES, OPERATIONS } from "../../src/api/operations/all.ts";
import { GatewayClient } from "../../src/remote/client.ts";
import { SSH, startHost } from "../hosts/rig.ts";
import { imageWith } from "../images/support.ts";
import { LONG_LEASE, startMember } from "../pool/rig.ts";
import { openRuntime, tempFolder, testWith, writeFiles } from "../support/machine.ts";
import { POSTGRES, startPostgres } from "../support/postgres.ts";
import { buildImage, startRegistry } from "../support/registry.ts";
import { bytesOf, sh } from "../support/streams.ts";
import { tarOf } from "../support/tar.ts";
import { outcomeOf, startGateway } from "./rig.ts";

const STANDINGS = ["viewer", "member", "admin", "owner", "platform"];
const TOOLS = ["docker-registry", "busybox", "git", ...SSH];

/** For each operation, the least standing that may use it, and what makes an input with which it succeeds. */
function casesIn({ gateway, admin: platform }, member, registry, server) {
  let made = 0;
  const fresh = (word) => `${word}${++made}`;
  const once = (make) => {
    let kept = null;
    return () => {
      kept ??= make();
      return kept;
    };
  };
  const withMore = (make, more) => async () => ({ ...(await make()), ...more });
  const done = (operation, input) => platform.call(operation, input).then(() => input);
  const nothing = async () => ({});

  const newBox = async (more = { start: false }) => ({
    sandbox: (await member.call("sandboxes.create", { shared: true, ...more })).name,
  });
  const [box, jobs] = [once(() => newBox({})), once(() => newBox({ allow: ["a.test"] }))];
  const job = async (command = ["sleep", "600"]) => {
    const { sandbox } = await jobs();
    return { sandbox, ...(await member.call("commands.start", { sandbox, command })) };
  };
  const ended = once(async () => {
    const { sandbox } = await newBox({ cmd: ["true"] });
    await member.call("sandboxes.wait", { sandbox });
    return { sandbox };
  });
  const file = async () => {
    const { sandbox, path } = await done("files.write", { ...(await box()), path: fresh("/tmp/f"), content: "" });
    return { sandbox, path };
  };
  const newWorkspace = async () => ({
    workspace: (await member.call("workspaces.create", { name: fresh("w") })).name,
  });
  const workspace = once(newWorkspace);
  const scripted = once(async () => {
    const { workspace } = await done("workspaces.stop", await newWorkspace());
    await platform.call("workspaces.update", { workspace, setup_script: "true" });
    return { workspace };
  });
  const port = async () => done("ports.publish", { ...(await workspace()), port: 8000 + ++made });
  const pulled = once(() => done("images.pull", { image: registry.put("small", buildImage({ layers: [["a/"]] })) }));
  const tagged = async () => ({ image: (await done("images.tag", { ...(await pulled()), name: fresh("i") })).name });
  const volume = () => done("volumes.create", { volume: fresh("v") });
  const newMember = async () => ({ member: (await joined(fresh("m"))).name });
  const joined = (name) => gateway.join(name, "viewer", platform.org).then(() => ({ name }));
  const lease = async () => ({ lease: "a-lease-of-some-length" });
  // Another org's admin has no token of their own here, and so revokes a member's.
  const token = async (caller) => ({
    token: (await (caller === platform || !caller ? member : caller).call("tokens.create")).id,
  });

  const addHost = (name) => member.call("hosts.create", { name, destination: `dev@${server.address}:${server.port}` });
  const offeredKey = async (host) => ({ host, fingerprint: (await addHost(host)).offered_key.fingerprint });
  const host = once(async () => {
    fs.appendFileSync(server.at("authorized_keys"), (await member.call("hosts.publicKey")).public_key);
    await member.call("hosts.trust", await offeredKey("one"));
    await server.run("git init -q project; git -C project commit -q --allow-empty -m first");
    return { host: "one" };
  });
  const closedHost = async () => ({ name: fresh("h"), destination: `${server.address}:1` });
  const newTerminal = async () => ({
    terminal: (await member.call("terminals.create", { ...(await box()), command: ["cat"] })).id,
  });
  const terminal = once(newTerminal);
  const repository = async () => ({
    ...(await host()),
    repository: (await member.call("repositories.create", { ...(await host()), path: "project" })).id,
  });
  const worktree = async () => {
    const { path } = await member.call("worktrees.create", { ...(await repository()), branch: fresh("b") });
    return { ...(await host()), worktree: path };
  };
  const edited = async () => {
    const { host, worktree } = await oneWorktree();
    fs.writeFileSync(server.path(`${worktree}/${fresh("f")}`), "");
    return { host, worktree, message: "Add a file" };
  };
  const oneWorktree = once(worktree);
  const review = once(async () => {
    const mounts = [{ source: tempFolder(), target: "/work", mode: "review" }];
    return { box: (await (await openRuntime(gateway.home)).create({ mounts })).name };
  });

  return {
    whoami: ["viewer", nothing],
    "members.list": ["viewer", nothing],
    "members.update": ["admin", withMore(newMember, { role: "member" })],
    "members.remove": ["admin", newMember],
    "invites.create": ["admin", async () => ({ name: fresh("m") })],
    "invites.list": ["admin", nothing],
    "invites.revoke": ["admin", async () => ({ invite: (await platform.call("invites.create", { name: "x" })).id })],
    "tokens.create": ["viewer", nothing],
    "tokens.list": ["viewer", nothing],
    "tokens.revoke": ["viewer", token],
    "tokens.e2bKey": ["viewer", nothing],
    "sessions.createLink": ["viewer", nothing],
    "audit.list": ["admin", nothing],
    "orgs.list": ["viewer", nothing],
    "orgs.create": ["platform", async () => ({ name: fresh("o") })],
    "orgs.get": ["viewer", nothing],
    "orgs.update": ["admin", async () => ({ sandbox_idle: "3h" })],
    "orgs.remove": ["platform", async () => ({ org: (await done("orgs.create", { name: fresh("o") })).name })],
    "orgs.strays": ["platform", nothing],
    "secrets.list": ["member", nothing],
    "secrets.set": ["admin", async () => ({ secret: "KEY", value: "value" })],
    "secrets.remove": [
      "admin",
      async () => ({ secret: (await done("secrets.set", { secret: "K", value: "v" })).secret }),
    ],
    "sandboxes.create": ["member", async () => ({ start: false })],
    "sandboxes.list": ["viewer", nothing],
    "sandboxes.get": ["viewer", box],
    "sandboxes.wait": ["viewer", ended],
    "sandboxes.share": ["member", withMore(box, { shared: true })],
    "sandboxes.extend": ["member", withMore(box, { by: "1h" })],
    "sandboxes.prepare": ["member", box],
    "sandboxes.start": ["member", box],
    "sandboxes.restart": ["member", box],
    "sandboxes.stop": ["member", () => newBox({})],
    "sandboxes.kill": ["member", () => newBox({})],
    "sandboxes.pause": ["member", withMore(box, { paused: false })],
    "sandboxes.remove": ["member", () => newBox()],
    "sandboxes.fork": ["member", withMore(ended, { forks: [{}] })],
    "sandboxes.setPolicy": ["member", withMore(jobs, { policy: { version: 1 } })],
    "sandboxes.allow": ["member", withMore(jobs, { hosts: ["b.test"] })],
    "sandboxes.events": ["viewer", jobs],
    "leases.renew": ["member", lease],
    "leases.release": ["member", lease],
    "commands.run": ["member", withMore(box, { command: ["true"] })],
    "commands.start": ["member", withMore(box, { command: ["true"] })],
    "commands.list": ["viewer", box],
    "commands.output": ["viewer", once(() => job(sh("echo; sleep 600")))],
    "commands.signal": ["member", () => job()],
    "commands.remains": ["viewer", withMore(ended, { process: "main", generation: 1 })],
    "keeper.connect": ["viewer", withMore(jobs, { generation: 1 })],
    "files.read": ["member", file],
    "files.write": ["member", withMore(file, { content: "text" })],
    "files.download": ["member", file],
    "files.upload": ["member", file],
    "files.list": ["member", withMore(box, { path: "/tmp" })],
    "files.move": ["member", withMore(file, { to: "/tmp/moved" })],
    "files.remove": ["member", file],
    "images.list": ["viewer", nothing],
    "images.get": ["viewer", pulled],
    "images.pull": ["member", pulled],
    "images.tag": ["member", withMore(pulled, { name: "other" })],
    "images.push": ["member", withMore(pulled, { to: `${registry.host}/pushed` })],
    "images.remove": ["member", tagged],
    "images.prune": ["admin", nothing],
    "images.snapshot": ["member", once(ownImageBox)],
    "volumes.list": ["viewer", nothing],
    "volumes.get": ["viewer", volume],
    "volumes.create": ["member", async () => ({ volume: fresh("v") })],
    "volumes.remove": ["member", volume],
    "volumes.export": ["member", volume],
    "volumes.import": ["member", volume],
    "workspaces.create": ["member", async () => ({ name: fresh("w") })],
    "workspaces.list": ["viewer", nothing],
    "workspaces.get": ["viewer", workspace],
    "workspaces.update": ["member", withMore(workspace, { labels: { a: "b" } })],
    "workspaces.start": ["member", workspace],
    "workspaces.stop": ["member", workspace],
    "workspaces.rebuild": ["member", workspace],
    "workspaces.remove": ["member", newWorkspace],
    "workspaces.rotateToken": ["member", workspace],
    "workspaces.setup": ["member", scripted],
    "workspaces.setupLog": ["member", scripted],
    "ports.publish": ["member", withMore(workspace, { port: 80 })],
    "ports.withdraw": ["member", port],
    "ports.open": ["member", once(port)],
    "pool.status": ["platform", nothing],
    "pool.createToken": ["platform", nothing],
    "pool.listTokens": ["platform", nothing],
    "pool.revokeToken": ["platform", async () => ({ token: (await platform.call("pool.createToken")).id })],
    "pool.drain": ["platform", supervisor],
    "hosts.create": ["member", closedHost],
    "hosts.list": ["viewer", nothing],
    "hosts.get": ["viewer", host],
    "hosts.update": ["member", withMore(host, { grace: "1h" })],
    "hosts.connect": ["member", host],
    "hosts.trust": [
      "member",
      async () => platform.call("hosts.forgetKey", await host()).then(() => offeredKey(fresh("h"))),
    ],
    "hosts.forgetKey": ["admin", async () => ({ host: (await member.call("hosts.create", await closedHost())).name })],
    "hosts.remove": ["member", async () => ({ host: (await member.call("hosts.create", await closedHost())).name })],
    "hosts.publicKey": ["member", nothing],
    "hosts.ports": ["member", host],
    "hosts.forward": ["platform", withMore(host, { port: server.port })],
    "hosts.unforward": ["platform", withMore(host, { port: server.port })],
    "hosts.dial": ["member", withMore(host, { port: server.port })],
    "hosts.listFiles": ["member", withMore(host, { path: "." })],
    "hosts.readFile": ["member", withMore(host, { path: ".gitconfig" })],
    "hosts.download": ["member", withMore(host, { path: ".gitconfig" })],
    "hosts.upload": ["member", withMore(host, { path: "file" })],
    "terminals.create": ["member", withMore(host, { command: ["true"] })],
    "terminals.list": ["viewer", nothing],
    "terminals.get": ["viewer", terminal],
    "terminals.send": ["member", withMore(terminal, { text: "a" })],
    "terminals.read": ["viewer", terminal],
    "terminals.census": ["viewer", terminal],
    "terminals.wait": ["viewer", withMore(terminal, { timeout_ms: 0 })],
    "terminals.resize": ["member", withMore(terminal, { cols: 80, rows: 24 })],
    "terminals.close": ["member", newTerminal],
    "layout.get": ["viewer", nothing],
    "layout.set": ["viewer", async () => ({ revision: 0, tabs: [] })],
    "layout.bind": ["viewer", withMore(terminal, { pane: "one" })],
    "workbench.connect": ["viewer", nothing],
    "repositories.create": ["member", withMore(host, { path: "project" })],
    "repositories.list": ["member", nothing],
    "repositories.remove": ["member", repository],
    "worktrees.create": ["member", async () => ({ ...(await repository()), branch: fresh("b") })],
    "worktrees.list": ["member", host],
    "worktrees.remove": ["member", worktree],
    "worktrees.diff": ["member", oneWorktree],
    "worktrees.commit": ["member", edited],
    "reviews.list": ["platform", nothing],
    "reviews.diff": ["platform", review],
    "reviews.apply": ["platform", review],
  };

  async function supervisor() {
    const { token } = await platform.call("pool.createToken");
    await startMember("one", [gateway.url], `${writeFiles(tempFolder(), { token })}/token`).attached();
    return { member: "one", force: true };
  }

  async function ownImageBox() {
    const { digest } = await platform.call("images.pull", { image: imageWith() });
    return newBox({ image: digest, start: false });
  }
}

/** It checks the answer against the schema that OpenAPI promises. */
async function attempt(url, token, home, operation, { org = home, ...input }) {
  const client = Object.assign(new GatewayClient(url, token), { org });
  const [{ stream, output }, patient] = [OPERATIONS[operation], false];
  const body = stream === "request" ? Readable.from([tarOf([{ path: "file" }])]) : undefined;
  try {
    if (stream === "socket")
      return await client.socket(operation, input, { patient, signal: new AbortController().signal }, (socket) =>
        socket.terminate(),
      );
    if (stream === "response") return await bytesOf(await client.stream(operation, input, { patient }));
    const answer = await client.call(operation, input, { patient, body });
    expect(z.safeParse(output, answer).error, operation).toBeUndefined();
  } finally {
    client.close();
  }
}

/** The first try that is not refused for its rate, as calls with no token soon are. */
async function pastRateLimit(work) {
  let last = null;
  const tryAgain = () => {
    last = work();
    return outcomeOf(last);
  };
  await expect.poll(tryAgain).not.toBe("rate_limited");
  return last;
}

async function tryEverything(env, { eachThatMay }) {
  const gateway = await startGateway({ env, flags: ["--no-supervisor", ...LONG_LEASE] });
  const [registry, server] = [await startRegistry(), await startHost()];
  const org = await gateway.addOrg({
    max_workspaces: 100,
    open_ranges: [registry.host, `${server.address}:${server.port}`, `${server.address}:1`],
  });
  const callers = { platform: org.admin };
  for (const role of STANDINGS.slice(0, -1)) callers[role] = await org.join(role, role);
  const stranger = await (await gateway.addOrg()).join("stranger", "owner");
  const cases = casesIn(org, callers.member, registry, server);
  expect(Object.keys(cases).sort()).toEqual(OPERATION_NAMES.filter((name) => name !== "invites.accept").sort());

  const [found, wanted] = [{}, {}];
  onTestFinished(() => expect(gateway.log().filter(({ level }) => level === "error")).toEqual([]));
  for (const [operation, [least, makeInput]] of Object.entries(cases)) {
    const by = (token, input, name = org.name) => attempt(gateway.url, token, name, operation, input);
    const note = async (who, outcome, work) => {
      wanted[`${operation} by ${who}`] = outcome;
      found[`${operation} by ${who}`] = await work.then(
        () => "ok",
        (error) => (error.code === outcome ? outcome : `${error.code}: ${error.message}`),
      );
    };
    const first = STANDINGS.indexOf(least);
    const input = await makeInput(callers[least]);
    const withNoToken = () => by(undefined, input);
    await note("nobody", "unauthenticated", pastRateLimit(withNoToken));
    if (OPERATIONS[operation].path.startsWith("/orgs/{org}")) {
      const refusal = (name) =>
        by(stranger.token, { ...input, org: name }).catch(({ message }) => message.replace(name, ""));
      await note("a stranger", "not_found", by(stranger.token, input));
      expect(await refusal(org.name)).toBe(await refusal("no-such-org"));
    }
    for (const role of STANDINGS.slice(0, first))
      await note(role, "permission_denied", by(callers[role].token, { ...input, org: org.name }));
    // What the others were refused is still there to be done.
    await note(least, "ok", by(callers[least].token, input));
    for (const role of eachThatMay ? STANDINGS.slice(first + 1) : []) {
      const own = operation === "tokens.create" && role === "platform" ? { org: "default" } : {};
      await note(role, "ok", by(callers[role].token, { ...(await makeInput(callers[role])), ...own }));
    }
  }
  expect(found).toEqual(wanted);
}

testWith(...TOOLS)("every operation is open to its roles and to nobody else", () =>
  tryEverything({}, { eachThatMay: true }),
);

testWith(...TOOLS, ...POSTGRES)("and so it is on PostgreSQL", async () =>
  tryEverything({ HOLDFAST_DATABASE: (await startPostgres()).database() }, { eachThatMay: false }),
);
