// Who may be a member, what one is told, and pools of other shapes.
import { once } from "node:events";
import * as fs from "node:fs";
import * as http from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { vantage } from "../../src/pool/messages.ts";
import { callerOf, output, recordsOf, refusal } from "../gateway/rig.ts";
import { tempFolder } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";
import { serve } from "../support/servers.ts";
import { eventsOf, eventually, HOST, LONG_LEASE, poolTest, startMember, startPool } from "./rig.ts";

/** Speaks for a member, by the protocol alone. */
async function attachByHand({ gateways: [{ url }], tokenFile }, hello = {}) {
  const headers = { authorization: `Bearer ${fs.readFileSync(tokenFile, "utf8")}` };
  const socket = new WebSocket(`${url}/pool/v1/assignments`, { headers });
  onTestFinished(() => socket.terminate());
  const heard = [];
  socket.on("message", (data) => heard.push(JSON.parse(data)));
  await once(socket, "open");
  const say = (message) => socket.send(JSON.stringify(message));
  say({
    type: "hello",
    key: "k".repeat(32),
    name: "hand",
    link: 1,
    vantage: vantage(false),
    is_leaving: false,
    ...hello,
  });
  const next = async (type) => {
    await eventually(() => heard.map((message) => message.type)).toContain(type);
    return heard.splice(0, heard.findLastIndex((message) => message.type === type) + 1).at(-1);
  };
  return { say, next, closed: once(socket, "close") };
}

poolTest("a member rereads its credential until that works, and is ready only while it is attached", async () => {
  const { admin, gateways } = await startPool(null);
  const file = join(tempFolder(), "token");
  const member = startMember("late", ["http://127.0.0.1:1", gateways[0].url], file);
  const complains = (words) =>
    eventually(() =>
      eventsOf(member, "attach_failed")
        .map(({ error }) => error)
        .join(),
    ).toMatch(words);
  const probes = () => Promise.all(["/healthz", "/readyz"].map(async (path) => (await member.fetch(path)).status));
  await complains("no such file");
  fs.writeFileSync(file, admin.token);
  await complains("does not hold a pool's credential");
  fs.writeFileSync(file, "hfp_wrong");
  await complains("does not know this credential");
  expect([await probes(), (await admin.call("pool.status")).members]).toEqual([[200, 503], []]);

  const { stdout: token } = await admin.cli("pool token");
  fs.writeFileSync(file, `\ufeff ${token.trim()}\r\n`);
  await member.attached(gateways[0].url);
  const [{ token_id, state }] = (await admin.call("pool.status")).members;
  expect([await probes(), state]).toEqual([[200, 200], "attached"]);
  await refusal("unauthenticated", callerOf(gateways[0].url, token.trim()));

  expect((await admin.cli("pool tokens")).stdout).toContain(token_id);
  expect((await admin.cli("pool revoke", token.trim())).status).toBe(125);
  expect((await admin.cli("pool revoke", token_id)).status).toBe(0);
  await eventually(probes).toEqual([200, 503]);
  fs.writeFileSync(file, (await admin.call("pool.createToken")).token);
  await member.attached();
  expect((await admin.call("pool.status")).members).toHaveLength(1);
  for (const secret of [token.trim(), admin.token])
    expect(member.process.stderr.text + recordsOf(gateways[0])).not.toContain(secret);
});

poolTest(
  "a member gets the secrets of its own routes alone, and the whole of its assignments again if it is behind",
  async () => {
    const pool = await startPool(null, { flags: LONG_LEASE });
    const create = (value) =>
      pool.admin.call("sandboxes.create", { secrets: [{ name: "KEY", hosts: ["a.test"], value }] });
    await pool.addMember("a");
    const theirs = await create("their secret");
    const hand = await attachByHand(pool);
    await hand.next("welcome");
    const own = await create("own secret");
    const brief = (route) => {
      hand.say({ type: "brief", id: 1, route: route.id });
      return hand.next("brief");
    };
    expect(JSON.stringify(await brief(own.route))).toContain("own secret");
    expect((await brief(theirs.route)).brief).toBeNull();

    await hand.next("assignments");

    // Nor can it unsettle another's route.
    const losses = [{ route: theirs.route.id, term: 1, keeper_term: 9 }];
    hand.say({ type: "beat", is_leaving: false, revision: null, applied: 0, losses });
    expect((await hand.next("assignments")).routes).toMatchObject([
      { route: own.route.id, term: 1, sandbox_id: own.id },
    ]);
    expect((await pool.admin.call("sandboxes.get", { sandbox: theirs.id })).route).toEqual(theirs.route);

    // A greeting that a frozen gateway reads late does not unseat a later one.
    await (await attachByHand(pool, { link: 3 })).next("welcome");
    await (await attachByHand(pool, { link: 2 })).closed;
    hand.say({ type: "beat", is_leaving: true, revision: null, applied: 0, losses: [] });
    await hand.closed;
    expect((await pool.admin.call("pool.status")).members).toMatchObject([
      { name: "a" },
      { name: "hand", state: "attached" },
    ]);
    expect((await (await attachByHand(pool, { vantage: "elsewhere" })).next("refused")).message).toMatch(/same user/);
    await (await attachByHand(pool, { name: "a\nb" })).closed;
  },
);

poolTest("a workspace has its placeholders and its way to the API through a member", async () => {
  const pool = await startPool(null, { flags: LONG_LEASE });
  const [{ admin }, a] = [pool, await pool.addMember("a")];
  const { port } = await serve(
    http.createServer(({ headers }, response) => response.end(`${headers.authorization.length}`)),
  );
  const set = (value) => admin.call("secrets.set", { secret: "KEY", value, hosts: [`${HOST}:${port}`] });
  await set("four");
  await admin.call("workspaces.create", { secrets: ["KEY"] });
  const script = `. /etc/profile.d/holdfast.sh; curl -sS -H "Authorization: $KEY" ${HOST}:${port}
    curl -sSf -H "Authorization: Bearer $HOLDFAST_TOKEN" $HOLDFAST_URL/api/v1/whoami`;
  expect(await output(admin, "workspace", script)).toMatch(/^4{.*"workspace:workspace"/);
  await pool.addMember("b");
  await a.kill("SIGTERM");
  await set("sixsix");
  expect(await output(admin, "workspace", script)).toMatch(/^6{.*"workspace:workspace"/);
  expect(a.process.stderr.text).not.toContain("four");
});

poolTest("a gateway can be given a pool, and lose it again, under boxes that run", async () => {
  const pool = await startPool(null);
  const [[gateway], a] = [pool.gateways, await pool.addMember("a")];
  const box = await pool.openBox({ works: false });
  const say = await box.converse();
  for (let starts = 0; starts < 2; starts++) {
    await gateway.restart([]);
    expect([await box.connect(pool.allowed), (await box.view()).route]).toEqual(["connected", undefined]);
  }
  expect(await say("a")).toBe("ECONNRESET");
  expect(await refusal("unsupported", pool.admin.call("pool.status"))).toMatch("--no-supervisor");
  await a.process.stderr.until(/attach_failed.*--no-supervisor/);

  await gateway.restart();
  expect([await box.connect(pool.allowed), await box.connect(pool.denied)]).toEqual(["connected", "EACCES"]);
  expect(await box.view()).toMatchObject({ pid: box.pid, route: { term: 4, supervisor: "a" } });
});

test.each([
  ["supervisor --token-file t", "Give --gateway"],
  ["supervisor --gateway ftp://a --token-file t", "A gateway's URL is"],
  ["supervisor --gateway http://127.0.0.1:1", "Give --token-file"],
  [`supervisor --gateway http://127.0.0.1:1 --token-file hfp_${"s".repeat(43)}`, "path of a file"],
  ["supervisor --gateway http://127.0.0.1:1 --token-file t --name a/b", "A supervisor's name"],
  ["supervisor --gateway http://127.0.0.1:1 --token-file t --grace 2h", "at most 1h"],
  ["serve --pool-lease 5s", "Add --no-supervisor"],
])("holdfast %s is refused", async (words, message) => {
  expect(await openCli()(words)).toMatchObject({ status: 125, stderr: expect.stringContaining(message) });
});
