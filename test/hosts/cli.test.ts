// The commands for hosts, terminals and worktrees.
import * as fs from "node:fs";
import { connect } from "node:net";
import { basename, dirname } from "node:path";
import { expect, test } from "vitest";
import { sharedGateway } from "../gateway/rig.ts";
import { asGitSees, patched, viewOf } from "../review/rig.ts";
import { repository, sh } from "../support/git.ts";
import { tempFolder, tempHome, testWith } from "../support/machine.ts";
import { freePort } from "../support/ports.js";
import { serve } from "../support/servers.ts";
import { openTerminal } from "../support/terminal.ts";
import { addHost, hostStatus, SSH, startHost } from "./rig.ts";
import { makeKey } from "./sshd.js";

const openOrg = sharedGateway();
const DETACH = "\x10\x11";

/** What a command prints, which must succeed. */
async function printed(running) {
  const { status, stdout, stderr } = await running;
  expect(status, stderr).toBe(0);
  return stdout.replace(/\n$/, "");
}

function failed(stderr, status = 125) {
  return { status, stderr: expect.stringMatching(stderr) };
}

test("a script starts a terminal, types into it, waits for it and reads it", async () => {
  const { cli } = (await openOrg()).admin;
  const script = 'read -r one; read -r two; printf "\\a<%s|%s|%s>\\n" "$one" "$two" "$A"; read end; exit 7';
  const id = await printed(cli("term new --host local -e A=b --name", ["\x1b[31mred"], "-- sh -c", [script]));
  expect(id).toMatch(/^ssh:\S+@@\w+$/);
  const [timedOut, list, nowhere] = await Promise.all([
    cli("term wait", id, "--timeout 100ms"),
    printed(cli("term ls")),
    cli("term new"),
  ]);
  expect([timedOut, nowhere]).toMatchObject([failed(/timed out/, 124), failed(/--host NAME, or --box NAME/)]);
  expect(list).toMatch(/host local +\\u001b\[31mred +live/);

  await printed(cli("term send", id, "--enter -- --help"));
  await printed(cli.with({ input: "$(é)\n" }, "term send", id, "-"));
  await Promise.all([printed(cli("term wait", id, "--text |b>")), printed(cli("term wait", id, "--for attention"))]);
  await printed(cli("term resize", id.split("@@")[1], "50 9"));
  expect(await printed(cli("term read", id, "--tail 1"))).toBe("<--help|$(é)|b>");
  const watcher = cli.start("term attach --no-stdin", id);
  await watcher.stdout.until(/<--help/);
  watcher.child.kill("SIGTERM");
  expect(await watcher.done).toMatchObject(failed(/still running/, 143));
  await printed(cli("term send", id, "--enter"));
  expect(
    await Promise.all([cli("term wait", id), cli("term wait", id, "--text never"), cli("term attach", id)]),
  ).toMatchObject([
    { status: 7 },
    failed(/has exited \(7\) before that/),
    { status: 7, stdout: expect.stringContaining("<--help|") },
  ]);
  expect(await cli.json("term ls --host local --json")).toMatchObject([{ id, exit_code: 7, cols: 50, rows: 9 }]);
  const twin = await printed(cli("term new --host local --name", ["\x1b[31mred"]));
  expect(await cli("term rm", ["\x1b[31mred"])).toMatchObject(failed(/Give one of the ids/));
  await printed(cli("term close", twin));
  await printed(cli("term rm", ["\x1b[31mred"]));
  expect(await cli("term read", id)).toMatchObject(failed(/There is no terminal/));
});

test("a worktree is made from a folder, worked in, shown as a patch that applies, committed and removed", async () => {
  const { admin } = await openOrg();
  const { cli } = admin;
  const files = { "a b.txt": "a\n", "old.txt": "old\n", gone: "gone\n", "run.sh": "run\n", link: "l\n" };
  const main = repository(files, "git config user.name A; git config user.email a@b");
  const folder = await printed(cli("worktree add --host local", main, "fix/it"));
  expect(folder).toBe(`${main}.worktrees/fix/it`);
  const work = "echo b >>'a b.txt'; mv old.txt é; rm gone; chmod +x run.sh; ln -sf é link; touch empty; printf x >new";
  await printed(cli("term wait", await printed(cli("term new --host local --worktree fix/it -- sh -c", [work]))));

  const [patch, stat, list, refused, unknown] = await Promise.all([
    cli("worktree diff --host local fix/it"),
    printed(cli("worktree diff --host local fix/it --stat")),
    printed(cli("worktree ls")),
    cli("worktree rm --host local fix/it"),
    cli("term new --host local --worktree other"),
  ]);
  const before = tempFolder();
  sh(main, `git archive HEAD | tar -xC "${before}"`);
  expect(patched(before, patch.stdout)).toEqual(asGitSees(viewOf(folder)));
  expect(stat).toMatch(/^renamed +\+0 -0 +old.txt => é$/m);
  expect(list).toMatch(/^host local +repo +fix\/it +8 +0 +\//m);
  expect([refused, unknown]).toMatchObject([failed(/^- 3 untracked files: "empty"/m), failed(/branch "other"/)]);

  const commit = await printed(cli("worktree commit --host local fix/it -m One -m Two new"));
  expect(sh(main, `git show --format=%B --name-only ${commit}`)).toBe("One\n\nTwo\n\n\nnew\n");
  await printed(cli("worktree rm -f --host local", folder));

  const copy = `${dirname(main)}/copy`;
  expect(await printed(cli("repo add --host local", copy, "--clone", main))).toBe("copy");
  fs.rmSync(copy, { recursive: true });
  expect(await cli("worktree ls")).toMatchObject({
    ...failed(/"copy" .* is left out/),
    stdout: expect.stringMatching(/repo +main/),
  });
  await printed(cli("repo rm --host local copy"));
  expect(await cli.json("repo ls --json")).toMatchObject([{ name: "repo", path: main }]);
});

testWith(...SSH)("a host is added with an SSH config, and has worktrees, ports and terminals", async () => {
  const [{ admin }, server] = await Promise.all([openOrg(), startHost()]);
  const { cli } = admin;
  const config = server.given.ssh_config;
  await printed(cli.with({ cwd: dirname(config) }, "host add gpu box --grace 15m --ssh-config", basename(config)));
  await server.run("git init -q 'my app'; cd 'my app'; git commit -qm first --allow-empty");
  expect(await printed(cli("worktree add --host gpu", ["~/my app"], "fix"))).toBe("/home/dev/my app.worktrees/fix");
  const id = await printed(cli("term new --host gpu --worktree fix"));
  await printed(cli("term send", id, ["echo a >a; echo $((6*7))"], "--enter"));
  await printed(cli("term wait", id, "--text 42"));
  expect(await printed(cli("worktree diff --host gpu fix"))).toMatch(/^\+a$/m);
  await printed(cli("worktree commit --host gpu fix -m A"));
  expect(await printed(cli("host ls"))).toMatch(/^gpu +connected +\S+ ago +box +15m$/m);

  // The host has this machine's loopback.
  const { port } = await serve((socket) => socket.pipe(socket));
  const echoed = async (address) => {
    const socket = connect(Number(address.split(":")[1]), "127.0.0.1");
    socket.write("echo");
    for await (const bytes of socket) return String(bytes);
  };
  const tunnel = cli.start(`host tunnel gpu ${port}`);
  await tunnel.stdout.until(/^127\.0\.0\.1:\d+\n/);
  const local = await freePort();
  expect(await printed(cli(`host forward gpu ${port} --local ${local}`))).toBe(`127.0.0.1:${local}`);
  expect([await echoed(tunnel.stdout.text), await echoed(`:${local}`)]).toEqual(["echo", "echo"]);
  expect(await printed(cli("host ports gpu"))).toMatch(new RegExp(`^${port} +yes +127.0.0.1:${local}$`, "m"));
  await Promise.all([printed(cli(`host unforward gpu ${port}`)), printed(cli("host update gpu --grace forever"))]);
  expect(await cli.json("host show gpu --json")).toMatchObject({ ssh_config: config, grace_ms: null, forwards: [] });

  await server.stop();
  await hostStatus(admin, "gpu").not.toBe("connected");
  const [read, listing, removal, echo] = await Promise.all([
    cli("term read", id),
    cli("worktree ls --host gpu"),
    cli("host rm gpu"),
    echoed(tunnel.stdout.text).catch(() => undefined),
  ]);
  expect(read).toMatchObject({ ...failed(/what was last seen/, 0), stdout: expect.stringContaining("42") });
  expect([listing, removal]).toMatchObject([{ status: 125, stdout: "" }, failed(/1 terminal that may be running/)]);
  expect(echo).toBeUndefined();
  await tunnel.stderr.until(/warning: .*gpu/);
  await printed(cli("host rm -f gpu"));
});

testWith(...SSH)("a member is told which key to trust and which to install, and at a terminal is asked", async () => {
  const [org, server] = await Promise.all([openOrg({ open_ranges: ["127.0.0.1/32"] }), startHost()]);
  const ada = await org.join("ada", "admin");
  const { cli } = ada;
  const fingerprint = () => sh("/", `ssh-keygen -lf "${server.at("host_key.pub")}"`).split(" ")[1];
  const added = await cli(`host add gpu dev@127.0.0.1:${server.port}`);
  expect(added).toMatchObject(failed(/is added, but untrusted/));
  expect(added.stderr).toContain(`holdfast host trust gpu ${fingerprint()}`);
  const [trusted, key] = await Promise.all([cli("host trust gpu", fingerprint()), printed(cli("host key"))]);
  expect(trusted).toMatchObject({ status: 125, stderr: expect.stringContaining(`authorized_keys:\n${key}\n`) });
  fs.appendFileSync(server.at("authorized_keys"), `${key}\n`);
  await printed(cli("host connect gpu"));

  makeKey(server.at("host_key"));
  server.killConnections();
  await hostStatus(ada, "gpu").toBe("refused");
  const terminal = await openTerminal(tempHome(), ada.env);
  await terminal.enter("holdfast host forget-key gpu -y", /Trust it\? \[y\/N\] ?$/);
  expect(terminal.text().replaceAll("\n", "")).toContain(fingerprint());
  await terminal.enter("y", /gpu is connected/);
});

testWith(...SSH)(
  "attach follows its window, detaches, and comes back by itself to the host and the gateway",
  async () => {
    const [{ admin, gateway }, server] = await Promise.all([openOrg(), startHost()]);
    await addHost(admin, "gpu", server);
    const { id } = await admin.call("terminals.create", { host: "gpu" });
    const terminal = await openTerminal(tempHome(), { ...admin.env, ID: id });
    await terminal.enter("before=$(stty -g); holdfast term attach $ID", /ready>$/);
    await terminal.enter("kept=42; stty size", /^40 100$/m);
    await terminal.resize(90, 30);
    await terminal.enter(
      "until [ $(stty size | tr -d ' ') = 3090 ]; do sleep 0.01; done; echo re''sized",
      /^resized$/m,
    );

    await terminal.enter("printf '\\e[?1049h\\e[?1000hfull%s' screen; read", /fullscreen/);
    terminal.type(DETACH);
    await terminal.shows(/go back with: holdfast term attach ssh:[\w@\n]+\nhost>$/);
    expect([terminal.screen.buffer.active.type, terminal.screen.modes.mouseTrackingMode]).toEqual(["normal", "none"]);
    await terminal.enter("holdfast term attach $ID", /fullscreen/);
    expect([terminal.screen.buffer.active.type, terminal.screen.modes.mouseTrackingMode]).toEqual([
      "alternate",
      "vt200",
    ]);

    server.signal("SIGSTOP");
    server.killConnections();
    await terminal.shows(/the link to the host gpu is lost/);
    server.signal("SIGCONT");
    await expect.poll(terminal.text).toMatch(/^\s*fullscreen$/);
    await terminal.enter("\rprintf '\\e[?1049l\\e[?1000l'; echo ba''ck", /^back\nready>$/m);
    await gateway.kill();
    await terminal.shows(/the link to the gateway is lost/);
    await gateway.start();
    await expect.poll(terminal.text).not.toMatch(/the link to the gateway is lost/);
    await expect.poll(() => admin.call("terminals.get", { terminal: id })).toMatchObject({ status: "live" });
    await terminal.enter("echo kept:$kept", /^kept:42$/m);

    await terminal.enter("seq 300000; exit 7", /^300000\n(logout|exit)\nhost>$/m);
    await terminal.enter('echo "status:$?"; test "$before" = "$(stty -g)"; echo "same:$?"', /^status:7\nsame:0$/m);
  },
);
