import * as fs from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { DEV, imageWith } from "../images/support.ts";
import { isRoot, tempFolder, testWith } from "../support/machine.ts";
import { sh, textOf } from "../support/streams.ts";
import { callerOf, outcomeOf, output, recordsOf, refusal, sharedGateway } from "./rig.ts";

const folders = {};
const openOrg = sharedGateway((atEnd) => {
  for (const name of ["fast", "slow", "homes"]) folders[name] = tempFolder(name, atEnd);
  const { fast, slow, homes } = folders;
  const pools = ["--storage-pool", `fast=${fast}`, "--workspace-pool", `slow=${slow}`];
  return { flags: [...pools, "--workspace-home-root", homes] };
});
const workspace = "workspace";

async function imageIn({ admin }, ...parts) {
  return (await admin.call("images.pull", { image: imageWith(...parts) })).digest;
}

test("by default it is dev's, runs nothing, and has its home in a volume", async () => {
  const org = await openOrg();
  const ada = await org.join("ada");
  const made = await ada.call("workspaces.create");
  expect(made).toMatchObject({
    name: "workspace",
    user: "dev",
    status: "running",
    token_role: "member",
    setup: null,
    ports: [],
    created_by: "ada",
    updated_at: made.created_at,
    rebuilt_at: null,
    home: { path: "/home/dev", kind: "volume", volume: `${org.name}_workspace_home` },
  });
  // Not every machine can hold a folder to a size.
  expect([made.home_size, made.warnings.join()]).toEqual(
    made.home_size ? [20 * 2 ** 30, expect.anything()] : [null, expect.stringMatching(/20.* is not enforced/)],
  );
  expect(await output(ada, workspace, "touch file; echo $(id -un) $(id -u) $PWD $HOME")).toBe(
    "dev 1000 /home/dev /home/dev",
  );
  expect((await ada.call("commands.list", { sandbox: workspace })).items).toEqual([]);
  expect((await ada.call("sandboxes.list")).items).toEqual([]);
  await refusal("already_exists", ada.call("workspaces.create"));
  await refusal("already_exists", ada.call("sandboxes.create", { name: workspace }));
  expect(await refusal("limit_exceeded", ada.call("workspaces.create", { name: "other" }))).toMatch("max_workspaces");
});

test("nothing attaches to a main command, or stops it by signalling one", async () => {
  const { admin } = await openOrg();
  await admin.call("workspaces.create");
  const box = await (await admin.connect()).get(workspace);
  for (const attempt of [
    () => box.attach(),
    () => box.kill("SIGINT"),
    () => admin.call("commands.signal", { sandbox: workspace, process: "main" }),
  ])
    expect(await refusal("invalid_argument", attempt())).toMatch("no main command");
  expect((await box.info()).status).toBe("running");
});

test("names, users and variables are checked, and a refusal leaves nothing", async () => {
  const { admin } = await openOrg();
  const bad = {
    name: ["", "home", "a-", "A", "1a", "a_b", "a.b", "a\n", "a".repeat(31)],
    user: ["", "1a", "-a", "A", "a:b", "a\n", "a".repeat(33)],
    env: [{ "A B": "" }, { "1A": "" }, { "A;id": "" }, { HOLDFAST_URL: "" }, { HOLDFAST_X: "" }, { A: "\0" }],
    image: ["a b"],
    setup_timeout: ["0s"],
  };
  for (const [field, values] of Object.entries(bad))
    for (const value of values) await refusal("invalid_argument", admin.call("workspaces.create", { [field]: value }));
  await refusal("limit_exceeded", admin.call("workspaces.create", { setup_script: "#".repeat(65_537) }));
  await refusal("not_found", admin.call("workspaces.create", { secrets: ["MISSING"] }));
  await refusal("not_found", admin.call("workspaces.create", { image: `sha256:${"0".repeat(64)}` }));
  const lists = await Promise.all(["workspaces", "volumes", "tokens"].map((kind) => admin.call(`${kind}.list`)));
  expect(lists.flatMap(({ items }) => items)).toEqual([]);
  const longest = { name: "a".repeat(30), user: "_".repeat(32), setup_script: "#".repeat(65_536) };
  expect(await admin.call("workspaces.create", longest)).toMatchObject({ status: "running" });
});

testWith("busybox")(
  "a rebuild replaces the root and keeps home, id and token; a failed one changes nothing",
  async () => {
    const org = await openOrg();
    const ada = await org.join("ada");
    const image = await imageIn(org, { Cmd: sh("touch /tmp/ran"), Entrypoint: ["false"] }, DEV);
    const made = await ada.call("workspaces.create", { user: "ada" });
    const token = await output(ada, workspace, "echo work > ~/file; touch /var/tmp/old; cat /run/holdfast/token");

    const unbootable = await imageIn(org, {}, [{ path: "home", contents: "not a folder" }]);
    for (const image of [`sha256:${"0".repeat(64)}`, unbootable]) {
      expect(await outcomeOf(ada.call("workspaces.rebuild", { workspace, image }))).not.toBe("ok");
      expect(await ada.call("workspaces.get", { workspace })).toEqual(made);
      expect(await output(ada, workspace, "ls /var/tmp/old; cat ~/file")).toBe("/var/tmp/old\nwork");
    }

    const rebuilt = await ada.call("workspaces.rebuild", { workspace, image });
    expect(rebuilt).toMatchObject({ id: made.id, token_id: made.token_id, image, rebuilt_at: rebuilt.updated_at });
    expect(
      await output(
        ada,
        workspace,
        "find /tmp /var -type f 2> /dev/null || true; id -un; cat ~/file /run/holdfast/token",
      ),
    ).toBe(`ada\nwork\n${token}`);
    expect(fs.readdirSync(join(org.folder, "boxes"))).toHaveLength(1);
  },
);

test("a removal takes home and token, and a new one of that name has a new id", async () => {
  const org = await openOrg();
  const [ada, bob] = [await org.join("ada"), await org.join("bob")];
  const old = await ada.call("workspaces.create");
  const own = await callerOf(org.gateway.url, await output(bob, workspace, "touch ~/old; cat /run/holdfast/token"));
  await refusal("permission_denied", bob.call("workspaces.remove", { workspace }));
  await refusal("in_use", bob.call("volumes.remove", { volume: old.home.volume }));
  await ada.call("workspaces.remove", { workspace });
  await refusal("unauthenticated", own.call("whoami"));
  expect((await ada.call("workspaces.create", { user: "root" })).id).not.toBe(old.id);
  expect(await output(ada, workspace, "ls ~; echo $(id -u) $HOME")).toBe("0 /root");
});

test("a home stays in the pool that it was made in", async () => {
  const { admin, folder } = await openOrg({ max_workspaces: 2 });
  const first = await admin.call("workspaces.create", { name: "first" });
  await admin.call("orgs.update", { home_pool: "fast" });
  const second = await admin.call("workspaces.create", { name: "second" });
  const { home } = await admin.call("workspaces.rebuild", { workspace: "first" });
  expect([first.home.pool, home.pool, second.home.pool]).toEqual(["slow", "slow", "fast"]);
  const homes = () =>
    [folders.slow, folders.fast].map((pool) => fs.readdirSync(join(pool, basename(folder), "volumes")));
  expect(homes()).toEqual([[first.home.volume], [second.home.volume]]);
  await admin.call("workspaces.remove", { workspace: "first" });
  expect(homes()).toEqual([[], [second.home.volume]]);
});

test("a home on the host is where the rules say, is never deleted, and passes to nobody weaker", async () => {
  const org = await openOrg({ max_workspaces: 3, home_kind: "host" });
  const [ada, named] = [await org.join("ada"), tempFolder("named")];
  const places = {
    workspace: [ada, {}, join(folders.homes, org.name, "home")],
    other: [ada, {}, join(folders.homes, org.name, "other/home")],
    named: [org.admin, { home_path: named }, named],
  };
  for (const [name, [caller, more, folder]] of Object.entries(places)) {
    const { home } = await caller.call("workspaces.create", { name, ...more });
    expect(home).toMatchObject({ kind: "host", folder: caller === ada ? null : folder });
    await output(ada, name, `echo ${name} > ~/file`);
    await caller.call("workspaces.remove", { workspace: name });
    expect(fs.readFileSync(join(folder, "file"), "utf8")).toBe(`${name}\n`);
  }
  await ada.call("workspaces.create");
  expect(await output(ada, workspace, "cat ~/file")).toBe("workspace");

  await org.admin.call("workspaces.create", { name: "other", token_role: "admin" });
  await org.admin.call("workspaces.remove", { workspace: "other" });
  expect(await refusal("permission_denied", ada.call("workspaces.create", { name: "other" }))).toMatch("has left");
});

test("its token has its role, is kept only encrypted, and can be rotated", async () => {
  const org = await openOrg();
  const [ada, admin] = [await org.join("ada"), await org.join("cy", "admin")];
  await ada.call("workspaces.create");
  const ownCaller = async () => callerOf(org.gateway.url, await output(admin, workspace, "cat /run/holdfast/token"));
  const first = await ownCaller();
  expect(await first.call("whoami")).toMatchObject({ org: org.name, name: "workspace:workspace", role: "member" });
  expect(recordsOf(org.gateway)).not.toContain(first.token);
  const [{ sealed }] = org.gateway.sql("select sealed from tokens where id = ?", (await first.call("whoami")).token_id);
  expect(sealed).toMatch("BEGIN AGE ENCRYPTED FILE");

  const child = await callerOf(org.gateway.url, (await first.call("tokens.create")).token);
  await ada.call("workspaces.rotateToken", { workspace });
  const second = await ownCaller();
  const outcomes = await Promise.all([first, child, second].map((caller) => outcomeOf(caller.call("whoami"))));
  expect(outcomes).toEqual(["unauthenticated", "unauthenticated", "ok"]);
});

test("its token cannot widen it, and is replaced when someone who could read it leaves", async () => {
  const org = await openOrg({ max_workspaces: 2 });
  const [ada] = [await org.join("ada"), await org.join("vi", "viewer")];
  await org.admin.call("secrets.set", { secret: "KEY", value: "value" });
  await ada.call("workspaces.create");
  const ownCaller = async () =>
    callerOf(org.gateway.url, await output(org.admin, workspace, "cat /run/holdfast/token"));
  const own = await ownCaller();
  for (const change of [{ secrets: ["KEY"] }, { policy: { version: 1 } }]) {
    await refusal("permission_denied", own.call("workspaces.update", { workspace, ...change }));
    await ada.call("workspaces.update", { workspace, ...change });
  }
  await refusal("permission_denied", own.call("workspaces.create", { name: "other", secrets: ["KEY"] }));
  await org.admin.call("members.remove", { member: "vi" });
  await own.call("whoami");
  await org.admin.call("members.remove", { member: "ada" });
  await refusal("unauthenticated", own.call("whoami"));
  await ownCaller();
});

test("a home whose disk is away is never made anew, and one that has no record is never taken or lost", async () => {
  const org = await openOrg();
  const [ada, owner] = [await org.join("ada"), await org.join("olga", "owner")];
  const { id, home } = await ada.call("workspaces.create");
  await output(ada, workspace, "echo days of work > ~/file");
  await ada.call("workspaces.stop", { workspace });
  const disk = join(folders.slow, basename(org.folder));
  fs.renameSync(disk, `${disk}.away`);
  for (const operation of ["workspaces.start", "workspaces.rebuild"])
    expect(await refusal("unavailable", ada.call(operation, { workspace }))).toMatch("home of workspace");
  fs.renameSync(`${disk}.away`, disk);

  for (const query of ["delete from boxes where workspace_id = ?", "delete from workspaces where id = ?"])
    org.gateway.sql(query, id);
  expect(await refusal("already_exists", ada.call("workspaces.create"))).toMatch("left of an older workspace");
  const { volume } = home;
  await refusal("permission_denied", ada.call("volumes.remove", { volume }));
  expect(await textOf(await owner.client.stream("volumes.export", { volume }))).toContain("days of work");
  await owner.call("volumes.remove", { volume });
  await ada.call("workspaces.create");
});

test("giving it a role, or using it, needs that role", async () => {
  const org = await openOrg();
  const [ada, admin] = [await org.join("ada"), await org.join("cy", "admin")];
  const { home } = await ada.call("workspaces.create", { env: { A: "private" } });
  const box = await (await ada.connect()).get(workspace);
  const uses = [
    () => box.run(["true"]),
    () => box.files.read("/run/holdfast/token"),
    () => ada.call("commands.run", { sandbox: workspace, command: ["true"] }),
    () => ada.call("files.write", { sandbox: workspace, path: ".profile", content: "" }),
    () => ada.call("workspaces.update", { workspace, env: { B: "" }, token_role: "member" }),
    () => ada.call("workspaces.rebuild", { workspace }),
    () => ada.client.stream("volumes.export", { volume: home.volume }).then((stream) => stream.toArray()),
  ];
  const outcomes = async (some) => {
    const found = [];
    for (const use of some) found.push(await outcomeOf(use()));
    return found;
  };
  expect(await outcomes(uses.toSpliced(5, 1))).toEqual(Array(6).fill("ok"));
  await refusal("permission_denied", ada.call("workspaces.update", { workspace, token_role: "admin" }));
  const { warnings } = await admin.call("workspaces.update", { workspace, token_role: "admin" });
  expect(warnings.join()).toMatch("Whatever a member has left in it");
  expect(await outcomes(uses)).toEqual(Array(7).fill("permission_denied"));
  await refusal("permission_denied", ada.call("sandboxes.create", { mounts: [{ volume: home.volume, target: "/h" }] }));
  expect((await ada.call("workspaces.get", { workspace })).env).toEqual({ A: null, B: null });
});

test("the profile has its variables as they are, then Holdfast's, and is rewritten at each start", async () => {
  const org = await openOrg();
  const { admin } = org;
  const odd = 'it\'s $(touch /tmp/ran) `id` \\ "a"\nb';
  await admin.call("workspaces.create", { env: { ODD: odd, GONE: "soon" } });
  const inLogin = (text) =>
    output(admin, workspace, `env -i sh -c '. /etc/profile.d/holdfast.sh; printf %s "${text}"'`);
  const token = await output(admin, workspace, "cat /run/holdfast/token");
  expect(await inLogin("$ODD|$HOLDFAST_URL|$HOLDFAST_ORG|$HOLDFAST_WORKSPACE|$HOLDFAST_TOKEN")).toBe(
    `${odd}|http://gateway.holdfast.internal|${org.name}|workspace|${token}`,
  );
  expect(await output(admin, workspace, "ls /tmp; cat /etc/profile.d/holdfast.sh")).not.toMatch(
    new RegExp(`^ran|${token}`),
  );

  await output(admin, workspace, "echo GONE=spoilt > /etc/profile.d/holdfast.sh", isRoot ? { user: "root" } : {});
  await admin.call("workspaces.stop", { workspace });
  expect(await admin.call("workspaces.update", { workspace, env: { GONE: null, NEW: "1" } })).toMatchObject({
    status: "stopped",
    env: { ODD: odd, NEW: "1" },
  });
  expect([await inLogin("$GONE|$NEW"), await output(admin, workspace, "echo $NEW")]).toEqual(["|1", "1"]);
});

test("one damaged record fails no list, and can be removed", async () => {
  const { gateway, admin } = await openOrg({ max_workspaces: 3 });
  const ids = [];
  for (const name of ["cut", "hollow", "whole"]) ids.push((await admin.call("workspaces.create", { name })).id);
  for (const name of ["broken", "sound"]) ids.push((await admin.call("sandboxes.create", { name })).id);
  gateway.sql("update workspaces set record = '{\"vers' where id = ?", ids[0]);
  gateway.sql("update workspaces set record = json_remove(record, '$.createdAt') where id = ?", ids[1]);
  gateway.sql("update boxes set record = '' where id = ?", ids[3]);
  const damaged = (name) => expect.stringMatching(`"${name}" is damaged`);
  expect(await admin.call("workspaces.list")).toMatchObject({
    items: [{ name: "whole" }],
    warnings: ["cut", "hollow"].map(damaged),
  });
  expect(await admin.call("sandboxes.list")).toMatchObject({
    items: [{ name: "sound" }],
    warnings: [damaged("broken")],
  });
  await admin.call("workspaces.remove", { workspace: "cut" });
  await admin.call("sandboxes.remove", { sandbox: "broken" });
  expect((await admin.call("orgs.get")).usage.boxes).toBe(3);
});
