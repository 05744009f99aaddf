// Terminals in boxes and on the gateway's own machine, and the socket that they are watched over.
import { once } from "node:events";
import { expect, test } from "vitest";
import { recordsOf, refusal, sharedGateway, startGateway } from "../gateway/rig.ts";
import { LONG_LEASE } from "../pool/rig.ts";
import { isAlive, testWith } from "../support/machine.ts";
import { POSTGRES, startPostgres } from "../support/postgres.ts";
import { sh } from "../support/streams.ts";
import { newTerminal, openSocket } from "./rig.ts";

const openOrg = sharedGateway();
const ASKER = sh("stty raw -echo; printf go; head -c 1 >/dev/null; printf '\\033[6n'; exec cat -v");

test("a terminal in a sandbox is for those who may use that, for as long as they may", async () => {
  const org = await openOrg();
  const [ada, bob, viewer] = [await org.join("ada"), await org.join("bob"), await org.join("vi", "viewer")];
  const { name: sandbox, id } = await ada.call("sandboxes.create", { start: false });
  const [bobs, viewers] = [await openSocket(org.gateway.url, bob), await openSocket(org.gateway.url, viewer)];
  const terminal = await newTerminal(ada, { sandbox, cwd: "/tmp", pane: "left", env: { KEY: "hunter2" } });
  expect(terminal).toMatchObject({
    id: expect.stringMatching(`^box:${id}@@`),
    place: { kind: "sandbox", name: sandbox },
  });
  expect((await ada.call("layout.get")).bindings).toEqual({ left: terminal.id });
  await terminal.enter('echo "[$PWD $HOLDFAST_PANE $KEY]" hunter3', "[/tmp left hunter2]");
  await refusal("not_found", bob.call("terminals.send", { terminal: terminal.id, text: "x" }));
  const refused = bobs.watch(terminal.id);
  await expect.poll(() => refused.told("refused")).toMatchObject([{ ended: true, error: { code: "not_found" } }]);
  expect(JSON.stringify(bobs.messages.filter(({ type }) => type !== "refused"))).not.toContain(terminal.id);

  await ada.call("sandboxes.share", { sandbox, shared: true });
  const [typing, watching] = [bobs.watch(terminal.id), viewers.watch(terminal.id)];
  bobs.say({ type: "resize", channel: typing.channel, cols: 91, rows: 17 });
  typing.type("stty size\r");
  await watching.shows("17 91");
  expect([watching.screen.cols, watching.screen.rows]).toEqual([91, 17]);
  watching.type("exit\r");
  await expect
    .poll(() => watching.told("refused"))
    .toMatchObject([{ ended: false, error: { code: "permission_denied" } }]);

  await ada.call("sandboxes.share", { sandbox, shared: false });
  await expect.poll(() => typing.told("refused")).toMatchObject([{ ended: true }]);
  typing.type("exit\r");
  await terminal.enter("echo $((6 * 7))", "42");
  expect(typing.text()).not.toContain("42");
  const closed = once(bobs.socket, "close");
  await org.admin.call("members.remove", { member: "bob" });
  await closed;
  expect(recordsOf(org.gateway)).not.toMatch(/hunter\d/);

  await ada.call("sandboxes.stop", { sandbox, grace_ms: 0 });
  await terminal.becomes({ status: "exited" });
  await refusal("not_running", terminal.send("x"));
  await ada.call("sandboxes.remove", { sandbox });
  expect([(await ada.call("terminals.list")).items, (await ada.call("layout.get")).bindings]).toEqual([[], {}]);
});

test("a flood costs a client that does not draw nothing, and its end is shown", async () => {
  const { admin, gateway } = await openOrg();
  const terminal = await newTerminal(admin, { host: "local", command: ["sh"] });
  const client = await openSocket(gateway.url, admin);
  const [slow, quick] = [client.watch(terminal.id), client.watch(terminal.id)];
  await terminal.enter("echo $((6 * 7))", "42");
  slow.draws = false;
  await terminal.send("yes\r");
  await expect.poll(() => quick.told("screen").length).toBeGreaterThan(10);
  await terminal.send("\x03");
  await terminal.send("echo over $((6 * 7))\r");
  await quick.shows("over 42");
  await expect.poll(() => quick.screen.buffer.active.length).toBeGreaterThan(5000);
  expect((await terminal.get()).missed_bytes).toBeGreaterThan(0);
  expect(slow.bytes).toBeLessThan(400_000);

  slow.draws = true;
  client.say({ type: "drawn", channel: slow.channel, bytes: slow.bytes });
  await slow.shows("over 42");
  await expect.poll(() => slow.text() === quick.text()).toBe(true);
});

test("programs' signs are told to every client, and can be waited for", async () => {
  const { admin, gateway } = await openOrg();
  const client = await openSocket(gateway.url, admin);
  const script = "printf '\\033]0;⠋ <b>Fix</b>\\a'; read _; printf '\\033]9;Approve?\\a'; read _; exit 3";
  const terminal = await newTerminal(admin, { host: "local", command: sh(script) });
  const wait = (until, more = {}) => admin.call("terminals.wait", { terminal: terminal.id, until, ...more });
  const told = () => expect.poll(() => client.messages.findLast(({ type }) => type === "terminal")?.terminal);
  await told().toMatchObject({ activity: "working", title: "⠋ <b>Fix</b>", attention: null });
  expect(await wait("idle", { timeout_ms: 0 })).toMatchObject({ met: false });
  await terminal.send("", true);
  expect(await wait("attention")).toMatchObject({ met: true, activity: "waiting", attention: { message: "Approve?" } });
  await told().toMatchObject({ attention: { message: "Approve?" } });
  client.say({ type: "seen", channel: client.watch(terminal.id).channel });
  await told().toMatchObject({ activity: "waiting", attention: null });
  await terminal.send("y", true);
  expect(await wait("exit")).toMatchObject({ met: true, exit_code: 3, activity: "done" });
  expect(await wait("text", { text: "never" })).toMatchObject({ met: false });
});

test("bad messages and commands are refused one by one, and leave nothing behind", async () => {
  const { admin, gateway } = await openOrg();
  const terminal = await newTerminal(admin, {
    host: "local",
    command: sh("stty raw -echo; echo go; head -c 900000 | wc -c; sleep 600"),
  });
  const client = await openSocket(gateway.url, admin);
  const pane = client.watch(terminal.id);
  await pane.shows("go");
  for (const junk of [
    "",
    "null",
    "{",
    '{"type":"later"}',
    '{"channel":{"toString":0}}',
    '{"type":"constructor"}',
    Buffer.of(1),
  ])
    client.socket.send(junk);
  client.say({ type: "resize", channel: pane.channel, cols: 1e6, rows: 1 });
  client.say({ type: "watch", channel: pane.channel, terminal: terminal.id });
  pane.type("x".repeat(70_000));
  await terminal.send("x".repeat(900_000));
  await pane.shows("900000");
  expect(pane.told("refused").map(({ ended, error }) => [ended, error.code])).toEqual(
    Array(3).fill([false, "invalid_argument"]),
  );

  for (const input of [
    {},
    { host: "local", sandbox: "a" },
    { host: "local", command: ["a\0"] },
    { host: "local", env: { "A=": "" } },
  ])
    await refusal("invalid_argument", admin.call("terminals.create", input));
  await refusal("limit_exceeded", admin.call("terminals.create", { host: "local", env: { A: "x".repeat(5e6) } }));
  expect((await admin.call("terminals.list")).items).toHaveLength(1);
  await terminal.close();
  await expect.poll(() => pane.told("refused").at(-1)).toMatchObject({ ended: true });
  expect(isAlive(terminal.pid)).toBe(false);
});

testWith(...POSTGRES)("several gateways share a terminal, and only one of them answers its queries", async () => {
  const how = {
    env: { HOLDFAST_DATABASE: (await startPostgres()).database() },
    flags: ["--no-supervisor", ...LONG_LEASE],
  };
  const first = await startGateway(how);
  const second = await startGateway({ ...how, home: first.home });
  const terminal = await newTerminal(second.admin, { host: "local", command: ASKER });
  const panes = await Promise.all(
    [first, second].map(async ({ url, admin }) => (await openSocket(url, admin)).watch(terminal.id)),
  );
  await first.admin.call("terminals.resize", { terminal: terminal.id, cols: 70, rows: 9 });
  await expect.poll(() => panes.map(({ screen }) => screen.cols)).toEqual([70, 70]);
  await terminal.shows("go");
  await terminal.send("x");
  await Promise.all(panes.map((pane) => pane.shows("R")));
  await terminal.send("!");
  for (const pane of panes) await expect.poll(pane.text).toBe("go^[[1;3R!");

  await first.admin.call("terminals.close", { terminal: terminal.id });
  await expect.poll(() => panes[1].told("refused")).toMatchObject([{ ended: true }]);
});
