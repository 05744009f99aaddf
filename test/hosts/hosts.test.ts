// Hosts over real OpenSSH: their logins, their relays, their files and their ports.
import { createHash, randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { Readable } from "node:stream";
import { expect } from "vitest";
import { refusal, sharedGateway } from "../gateway/rig.ts";
import { testWith } from "../support/machine.ts";
import { bytesOf } from "../support/streams.ts";
import { addHost, hostStatus, newTerminal, SSH, startHost } from "./rig.ts";

const openOrg = sharedGateway();
const test = testWith(...SSH);

test("a terminal has the login's environment and its own stamps, and ends when it is closed", async () => {
  const [{ admin }, server] = await Promise.all([openOrg(), startHost({ home: { "a b/file": "" } })]);
  const host = await addHost(admin, "one", server);
  expect(host).toMatchObject({ home: "/home/dev", identity: "gateway", grace_ms: null });
  const terminal = await newTerminal(admin, { host: "one", worktree: "a b", tab: "t1", pane: "p1", env: { A: "$b" } });
  expect(terminal).toMatchObject({ status: "live", worktree: "/home/dev/a b" });
  expect(terminal.id).toMatch(new RegExp(`^ssh:${host.id}@@[0-9a-f]{12}$`));
  await terminal.enter('echo "[$PWD|$USER|$A|$SSH_CONNECTION]"', "[/home/dev/a b|dev|$b|]");
  const stamps = { HOLDFAST_HOST: "one", HOLDFAST_WORKTREE: "/home/dev/a b", HOLDFAST_TAB: "t1", HOLDFAST_PANE: "p1" };
  expect(server.shells()).toMatchObject([{ pid: terminal.pid, env: { ...stamps, HOLDFAST_TERMINAL: terminal.id } }]);
  const census = () => expect.poll(async () => (await admin.call("terminals.census", { terminal: terminal.id })).count);
  await census().toBe(1);
  await terminal.send("sleep 600 &\r");
  await census().toBe(2);
  const modeOf = (name) => fs.statSync(server.path(`.holdfast/${name}`)).mode & 0o777;
  expect([modeOf(""), modeOf(`${host.id}.socket`)]).toEqual([0o700, 0o600]);

  expect(await refusal("not_found", admin.call("terminals.create", { host: "one", cwd: "nowhere" }))).toContain(
    'on host "one"',
  );
  const stubborn = await newTerminal(admin, {
    host: "one",
    command: ["sh", "-c", "trap '' HUP; echo deaf; sleep 600"],
  });
  await stubborn.shows("deaf");
  expect(await refusal("in_use", admin.call("hosts.remove", { host: "one" }))).toContain("2 terminals");
  await Promise.all([terminal.close(), stubborn.close()]);
  expect([server.shells(), (await admin.call("terminals.list")).items]).toEqual([[], []]);

  await newTerminal(admin, { host: "one" });
  await admin.call("hosts.remove", { host: "one", force: true });
  await expect.poll(() => server.processes().map(({ pid }) => pid)).toEqual([1]);
});

testWith(...SSH, "fish", "tcsh").for(["fish", "tcsh", "dash"])(
  "the login shell may be %s, and print a banner",
  async (name) => {
    const banner = "echo 'Welcome! ready Linux x86_64 /'; printf 'no newline \\377'; echo Mind the gap >/dev/stderr\n";
    const home = {
      ".cshrc": banner,
      ".config/fish/config.fish": banner,
      ".local/share/fish/generated_completions/x": "",
    };
    const [{ admin }, server] = await Promise.all([openOrg(), startHost({ shell: `/bin/${name}`, home })]);
    await addHost(admin, "one", server);
    await (await newTerminal(admin, { host: "one" })).enter("expr 6 '*' 700", "4200");
    const words = ["it's", "a\\b", "!! $HOME `id`", "two\nlines"];
    const command = await newTerminal(admin, {
      host: "one",
      command: ["sh", "-c", 'printf "<%s>" "$@"; exit 3', "sh", ...words],
    });
    await command.becomes({ status: "exited", exit_code: 3, activity: "done" });
    expect(await command.read()).toContain(words.map((word) => `<${word}>`).join(""));
  },
);

test("files, ports and forwards work, and a forward is back after a cut", async () => {
  const [{ admin }, server] = await Promise.all([openOrg(), startHost({ home: { "site/index.html": "served" } })]);
  const { id: host } = await addHost(admin, "one", server);
  const content = randomBytes(5e6);
  await admin.call("hosts.upload", { host, path: "new/big" }, { body: Readable.from([content]) });
  const hashOf = (bytes) => createHash("sha256").update(bytes).digest("hex");
  expect(hashOf(await bytesOf(await admin.client.stream("hosts.download", { host, path: "new/big" })))).toBe(
    hashOf(content),
  );
  expect((await admin.call("hosts.listFiles", { host, path: "new" })).items).toMatchObject([
    { name: "big", size: 5e6 },
  ]);
  expect((await admin.call("hosts.readFile", { host, path: "site/index.html" })).content).toBe("served");

  const web = await newTerminal(admin, {
    host,
    cwd: "site",
    command: "python3 -um http.server -b 127.0.0.1 0".split(" "),
  });
  const port = Number(/port (\d+)/.exec(await web.shows("..."))[1]);
  expect((await admin.call("hosts.ports", { host })).items).toContainEqual({ port });
  const { local_port } = await admin.call("hosts.forward", { host, port });
  const fetched = () =>
    fetch(`http://127.0.0.1:${local_port}`).then(
      (response) => response.text(),
      () => "nothing",
    );
  expect(await fetched()).toBe("served");

  server.signal("SIGSTOP");
  server.killConnections();
  await hostStatus(admin, host).toBe("disconnected");

  expect(await refusal("unavailable", admin.call("hosts.ports", { host }))).toContain('Host "one" is not connected');
  server.signal("SIGCONT");
  await expect.poll(fetched).toBe("served");
  await admin.call("hosts.unforward", { host, port });
  expect(await fetched()).toBe("nothing");
});
