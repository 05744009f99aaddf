// A gateway that is killed, or away, and a machine that has rebooted.
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { isAlive, testWith } from "../support/machine.ts";
import { POSTGRES, startPostgres } from "../support/postgres.ts";
import { listen, sh, untilFile } from "../support/streams.ts";
import { killBoxes, outcomeOf, output, startGateway } from "./rig.ts";

const GIB = 2 ** 30;
const OUTAGE_MS = 10_000;
// No two parts of it are alike, so a byte that is lost or doubled shows.
const NOISE = `head -c ${GIB} /dev/zero | openssl enc -aes-128-ctr -K 00 -iv 00 2> /dev/null`;

test("after a kill, boxes, commands and their output are as they were", async () => {
  const gateway = await startGateway();
  const { admin } = gateway;
  const [box, stray] = [await admin.call("sandboxes.create", { name: "box" }), await admin.call("sandboxes.create")];
  const job = { name: "job", cmd: sh(`echo before; ${untilFile("/tmp/go")}; echo after; exit 3`) };
  await admin.call("sandboxes.create", job);
  const runtime = await admin.connect();
  const talker = await (await runtime.get("box")).exec(["cat"], { stdin: true });
  const heard = listen(talker.stdout);
  gateway.sql("delete from boxes where id = ?", stray.id);
  await gateway.kill();
  talker.stdin.write("sent meanwhile");
  const listing = runtime.list();
  await gateway.start();

  expect(await listing).toMatchObject([
    { name: "box", pid: box.pid, generation: 1 },
    { name: "job", status: "running" },
  ]);
  await heard.until("sent meanwhile");
  // The box may end before this is acknowledged.
  await outcomeOf(admin.call("files.write", { sandbox: "job", path: "/tmp/go", content: "" }));
  expect(await admin.call("sandboxes.wait", { sandbox: "job" })).toMatchObject({ exit_code: 3 });
  expect((await admin.call("commands.output", { sandbox: "job", process: "main" })).stdout).toBe("before\nafter\n");
  expect(gateway.log()).toContainEqual(
    expect.objectContaining({ event: "stray_box", folder: expect.stringMatching(stray.id) }),
  );

  expect((await gateway.kill("SIGTERM")).status).toBe(0);
  expect([box, stray].map(({ pid }) => isAlive(pid))).toEqual([true, true]);
});

testWith("openssl")("connect() and the CLI ride out 10 s without it, in the middle of 1 GiB", async () => {
  const gateway = await startGateway({ flags: ["--client-lease", "8s"] });
  const { admin } = gateway;
  const box = await (await admin.connect()).create({ name: "box" });
  const process = await box.exec(sh(NOISE));
  // The CLI's goes the other way, as the input of a command.
  const sending = admin.cli.shell(
    `${NOISE} | holdfast exec -i box -- sh -c 'head -c 99 > /tmp/begun; openssl sha1 -r'`,
  );
  await expect.poll(() => outcomeOf(box.files.stat("/tmp/begun"))).toBe("ok");
  const rest = createHash("sha1");
  let [bytes, outage] = [0, null];
  for await (const chunk of process.stdout) {
    rest.update(chunk.subarray(Math.max(0, 99 - bytes)));
    bytes += chunk.length;
    if (bytes > GIB / 8)
      outage ??= gateway
        .kill()
        .then(() => pause(OUTAGE_MS))
        .then(() => gateway.start());
  }
  await outage;
  expect([bytes, (await process.wait()).exitCode]).toEqual([GIB, 0]);
  expect(await sending).toMatchObject({ status: 0, stdout: `${rest.digest("hex")} *stdin\n`, stderr: "" });
  expect(await box.info()).toMatchObject({ status: "running", generation: 1 });
});

/** It makes, changes and removes things until the gateway goes. */
async function churn(admin, round) {
  const call = (operation, input) => admin.call(operation, input);
  const mounts = [{ volume: "data", target: "/data" }];
  const works = [
    async (name) => {
      await call("sandboxes.create", { name, mounts });
      await call("sandboxes.fork", { sandbox: name, forks: [{}] });
      await call("sandboxes.remove", { sandbox: name });
    },
    async (name) => {
      await call("workspaces.create", { name });
      await call("workspaces.remove", { workspace: name });
    },
    () => call("workspaces.rebuild", { workspace: "kept" }),
  ];
  const repeat = async (work, index) => {
    for (let turn = 0; ; turn++) await work(`r${round}-${index}-${turn}`);
  };
  return Promise.all(
    works.map((work, index) => repeat(work, index).catch(({ code, message }) => code === "unavailable" || message)),
  );
}

async function killAtAnyMoment(env, rounds) {
  const gateway = await startGateway({ env });
  const { admin, folder, name: org } = await gateway.addOrg({ max_workspaces: 100 });
  const kept = await admin.call("workspaces.create", { name: "kept" });
  const { pid } = await admin.call("sandboxes.create");
  await output(admin, "kept", "echo days of work > ~/file");
  for (const [round, afterMs] of fc.sample(fc.noBias(fc.integer({ min: 5, max: 600 })), rounds).entries()) {
    const churning = churn(admin, round);
    await pause(afterMs);
    await gateway.kill();
    expect(await churning).toEqual([true, true, true]);
    await gateway.start();

    const [boxes, workspaces] = [await admin.call("sandboxes.list"), await admin.call("workspaces.list")];
    expect([boxes.warnings, workspaces.warnings, (await admin.call("orgs.strays")).folders]).toEqual([[], [], []]);
    expect((await admin.call("orgs.get")).usage.boxes).toBe(boxes.items.length + workspaces.items.length);
    expect((await admin.call("volumes.list")).items.map(({ name }) => name).filter((name) => name !== "data")).toEqual(
      workspaces.items.map(({ name }) => `${org}_${name}_home`).sort(),
    );
    expect(await output(admin, "kept", "cat ~/file")).toBe("days of work");
    expect(workspaces.items[0]).toMatchObject({ id: kept.id, token_id: kept.token_id, status: "running" });
    for (const { name } of [...boxes.items, ...workspaces.items].filter(({ name }) => name.startsWith(`r${round}-`)))
      await output(admin, name, "true");
    expect(gateway.log().filter(({ level }) => level !== "info")).toEqual([]);
  }
  expect([isAlive(pid), fs.readdirSync(join(folder, "boxes")).length > 1]).toEqual([true, true]);
}

test("a kill at any moment leaves nothing half made, and loses nothing", () =>
  killAtAnyMoment({}, Number(process.env.HOLDFAST_TEST_KILLS ?? 5)));

testWith(...POSTGRES)("and so it is on PostgreSQL", async () =>
  killAtAnyMoment(
    { HOLDFAST_DATABASE: (await startPostgres()).database() },
    Number(process.env.HOLDFAST_TEST_KILLS ?? 2),
  ),
);

testWith(...POSTGRES)(
  "its database is no other home's; without that it is not ready, and it goes on when that is back",
  async () => {
    const postgres = await startPostgres();
    const flags = ["--database", postgres.database()];
    const gateway = await startGateway({ flags });
    const statusOf = async (path) => (await fetch(gateway.url + path)).status;
    await gateway.admin.call("sandboxes.create", { name: "box" });
    await expect(startGateway({ flags })).rejects.toThrow("The database has boxes that are not in");
    await postgres.stop();
    expect([await statusOf("/healthz"), await statusOf("/readyz")]).toEqual([200, 503]);
    expect(await outcomeOf(gateway.admin.call("sandboxes.list"))).toBe("unavailable");
    await postgres.start();
    expect([await statusOf("/readyz"), await output(gateway.admin, "box", "echo alive")]).toEqual([200, "alive"]);
    await gateway.kill();
    await expect(gateway.start([])).rejects.toThrow("uses PostgreSQL");
  },
);

test("a setup script is followed to its real end, and is interrupted only by a reboot, after which workspaces return", async () => {
  const gateway = await startGateway();
  const { admin } = await gateway.addOrg({ max_workspaces: 3 });
  const setup_script = `echo begun; ${untilFile("/tmp/go")}; echo ended; exit 7`;
  for (const name of ["followed", "lost", "stopped"]) await admin.call("workspaces.create", { name, setup_script });
  await admin.call("workspaces.stop", { workspace: "stopped" });
  const setupOf = (workspace) => admin.call("workspaces.setupLog", { workspace });
  await gateway.restart();
  await expect.poll(() => setupOf("followed")).toMatchObject({ state: "running", runs: 1, log: "begun\n" });
  await output(admin, "followed", "touch /tmp/go ~/file");
  await expect
    .poll(() => setupOf("followed"))
    .toMatchObject({ state: "failed", exit_code: 7, runs: 1, log: "begun\nended\n" });
  const token = await output(admin, "followed", "cat /run/holdfast/token");

  await gateway.kill();
  killBoxes(gateway.home);
  await gateway.start();
  await expect
    .poll(async () => (await admin.call("workspaces.list")).items)
    .toMatchObject([
      { status: "running", setup: { exit_code: 7, runs: 1 } },
      { status: "running", setup: { state: "failed", message: "interrupted", runs: 1 } },
      { status: "stopped" },
    ]);
  expect(await output(admin, "followed", "ls ~; cat /run/holdfast/token")).toBe(`file\n${token}`);
});

test("a gateway whose key is lost says so, and a lost admin token can be replaced", async () => {
  const gateway = await startGateway();
  const old = gateway.admin;
  await old.call("secrets.set", { secret: "KEY", value: "value" });
  await gateway.kill();
  const key = join(gateway.home, "keys/gateway");
  fs.renameSync(key, `${key}.away`);
  await expect(gateway.start()).rejects.toThrow(/key .* is missing\. Restore it/);
  fs.renameSync(`${key}.away`, key);
  await gateway.start(["--new-admin-token"]);
  expect(await outcomeOf(old.call("whoami"))).toBe("unauthenticated");
  expect((await (await gateway.adminIn()).call("secrets.list")).items).toHaveLength(1);
});
