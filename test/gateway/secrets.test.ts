// An org's secrets, as files in its workspaces. test/network has them as placeholders.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tempFolder, writeFiles } from "../support/machine.ts";
import { listen, sh } from "../support/streams.ts";
import { callerOf, output, recordsOf, refusal, sharedGateway } from "./rig.ts";

const FILE = "/run/holdfast/secrets/KEY";
const workspace = "workspace";
let vaults = "";
const openOrg = sharedGateway((atEnd) => {
  vaults = writeFiles(tempFolder("", atEnd), { driver: '#!/bin/sh\nexec cat "$(dirname "$0")/$1"\n' });
  return { flags: ["--secret-driver", join(vaults, "driver")] };
});

test("a secret is write-only, on no disk in the clear, and only in the workspaces that name it", async () => {
  const org = await openOrg({ max_workspaces: 2 });
  const [{ admin, gateway }, value] = [org, "first line of a key\r\nsecond ü\n"];
  const answers = [await admin.call("secrets.set", { secret: "KEY", value }), await admin.call("secrets.list")];
  answers.push(await admin.call("workspaces.create", { secrets: ["KEY"] }));
  await admin.call("workspaces.create", { name: "other" });
  expect((await admin.call("files.read", { sandbox: workspace, path: FILE })).content).toBe(value);
  expect(await output(admin, workspace, `stat -fc %T ${FILE}; stat -c %a ${FILE}`)).toBe("tmpfs\n440");
  expect(await output(admin, "other", "ls /run/holdfast/secrets")).toBe("");
  expect(JSON.stringify(answers) + recordsOf(gateway)).not.toContain("first line");
  expect(
    execFileSync("sh", [
      "-c",
      'grep -rlsF "first line of a key" "$0"/* --exclude-dir=layers || true',
      org.folder,
    ]).toString(),
  ).toBe("");

  await refusal("in_use", admin.call("secrets.remove", { secret: "KEY" }));
  await admin.call("workspaces.update", { workspace, secrets: [] });
  expect(await output(admin, workspace, "ls /run/holdfast/secrets")).toBe("");
  await admin.call("secrets.remove", { secret: "KEY" });
});

test("a new version replaces the file in one step", async () => {
  const { admin } = await openOrg();
  const set = (letter) => admin.call("secrets.set", { secret: "KEY", value: letter.repeat(65_536) });
  await set("a");
  await admin.call("workspaces.create", { secrets: ["KEY"] });
  const box = await (await admin.connect()).get(workspace);
  const reader = await box.exec(sh(`until [ -e /tmp/stop ]; do wc -c < ${FILE}; done 2>&1`));
  const sizes = listen(reader.stdout);
  await sizes.until(/\n/);
  for (const letter of "bcdefghij") await set(letter);
  expect(await output(admin, workspace, `touch /tmp/stop; head -c 3 ${FILE}`)).toBe("jjj");
  await reader.wait();
  expect(new Set(sizes.text.trim().split("\n"))).toEqual(new Set(["65536"]));
});

test("a workspace's token, even an admin's, cannot have a placeholder's value delivered, or lift the ceiling", async () => {
  const { admin, gateway } = await openOrg({ secret_prefixes: ["team/bound"], ceiling: { version: 1 } });
  writeFiles(vaults, { "team/bound/key": "never in the box" });
  const secret = { secret: "KEY", reference: "team/bound/key" };
  await admin.call("secrets.set", { ...secret, hosts: ["api.example.com"] });
  await admin.call("workspaces.create", { secrets: ["KEY"], token_role: "admin" });
  const own = await callerOf(gateway.url, await output(admin, workspace, "cat /run/holdfast/token"));
  const widenings = [
    ["secrets.set", { ...secret, hosts: [] }],
    ["orgs.update", { ceiling: null }],
  ];
  for (const widening of widenings) await refusal("permission_denied", own.call(...widening));
  for (const widening of widenings) await admin.call(...widening);
  expect(await output(admin, workspace, `cat ${FILE}`)).toBe("never in the box");
  await own.call("secrets.set", { secret: "KEY", value: "its own" });
  await own.call("orgs.update", { sandbox_idle: "1h" });
});

test("a reference needs a prefix, is polled, and keeps its value while the driver fails", async () => {
  const org = await openOrg({ secret_prefixes: ["team/ci"], secret_refresh: "10s" });
  const [admin, { gateway }] = [await org.join("ada", "admin"), org];
  writeFiles(vaults, { "team/ci/key": "one\n", "team/ci-other/key": "not theirs" });
  const set = (reference) => admin.call("secrets.set", { secret: "KEY", reference });
  await refusal("permission_denied", set("team/ci-other/key"));
  await refusal("invalid_argument", set("team/ci/../ci-other"));
  await set("team/ci/key");
  await admin.call("workspaces.create", { secrets: ["KEY"] });
  const [{ poll_at, updated_at }] = gateway.sql("select poll_at, updated_at from secrets where poll_at is not null");
  expect(Math.round((poll_at - updated_at) / 1000)).toBe(10);
  const afterPoll = (wanted) => {
    gateway.sql("update secrets set poll_at = 1 where poll_at is not null");
    return expect
      .poll(async () => ({
        ...(await admin.call("secrets.list")).items[0],
        held: await output(admin, workspace, `cat ${FILE}`),
      }))
      .toMatchObject(wanted);
  };

  writeFiles(vaults, { "team/ci/key": "two\n" });
  await afterPoll({ held: "two", version: 2, problem: null });
  fs.rmSync(join(vaults, "team/ci/key"));
  await afterPoll({ held: "two", version: 2, problem: expect.stringMatching(/driver/) });
  await admin.call("workspaces.rebuild", { workspace });
  expect(await output(admin, workspace, `cat ${FILE}`)).toBe("two");
});
