// Repositories, worktrees and reviews through a gateway. What git does for them is in git.test.ts.
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Runtime } from "../../src/index.ts";
import { outcomeOf, output, recordsOf, refusal, sharedGateway } from "../gateway/rig.ts";
import { repository, sh } from "../support/git.ts";
import { tempFolder } from "../support/machine.ts";

const openOrg = sharedGateway();
const host = "local";
const IDENTITY = "git config user.name A; git config user.email a@b";
const INIT = `git init -qb main app; cd app; ${IDENTITY}; touch a; git add a; git commit -qm first`;

test("on the gateway's own machine, a worktree goes from its making to its merge", async () => {
  const { gateway, admin } = await openOrg();
  const main = repository({ "src/a.txt": "a\n" }, IDENTITY, tempFolder("my app"));
  const added = await admin.call("repositories.create", { host, path: main });
  expect(added).toMatchObject({ name: "my app", path: main, place: { kind: "host", name: "local" } });
  const made = await admin.call("worktrees.create", { host, repository: "my app", branch: "fix" });
  expect(made).toMatchObject({ repository: added.id, path: `${main}.worktrees/fix`, changed_files: 0, ahead: 0 });
  const again = [`${main}/src`, made.path].map((path) => admin.call("repositories.create", { host, path }));
  expect(await Promise.all(again)).toEqual([added, added]);

  const fix = { host, worktree: "fix" };
  const { id: terminal } = await admin.call("terminals.create", { host, worktree: made.path, name: "agent" });
  await admin.call("terminals.send", { terminal, text: "echo b >>src/a.txt; touch notes; echo $((6*7))", enter: true });
  await admin.call("terminals.wait", { terminal, until: "text", text: "42" });
  expect(await refusal("in_use", admin.call("worktrees.remove", fix))).toMatch(/terminal: "agent".*"notes"/s);
  await admin.call("terminals.close", { terminal });

  const diff = await admin.call("worktrees.diff", fix);
  expect(diff.files).toMatchObject([{ path: "notes" }, { path: "src/a.txt", hunks: "@@ -1 +1,2 @@\n a\n+b\n" }]);
  const { commit } = await admin.call("worktrees.commit", {
    ...fix,
    message: "Fix",
    paths: ["src"],
    reviewed: diff.id,
  });
  expect((await admin.call("worktrees.list", { host })).items).toMatchObject([
    { path: main, is_main: true, branch: "main" },
    { path: made.path, head: commit, changed_files: 1, ahead: 1 },
  ]);
  expect(await refusal("conflict", admin.call("worktrees.remove", fix))).toMatch(/"notes".* Fix"/s);
  sh(main, `rm "${made.path}/notes"; git merge -q fix`);
  expect(await admin.call("worktrees.remove", { host, worktree: `${made.path}/` })).toEqual({ deleted_branch: "fix" });

  const entries = (await admin.call("audit.list")).items.filter(({ action }) => action === "worktrees.remove");
  expect(entries.map(({ outcome }) => outcome)).toEqual(["done", "refused", "refused"]);
  expect(entries[0].detail).toMatchObject({ path: made.path, force: false });
  const secret = { host, path: "x", clone: "https://ada:s3cret@127.0.0.1:1/app" };
  await refusal("invalid_argument", admin.call("repositories.create", secret));
  expect(recordsOf(gateway)).not.toContain("s3cret");
});

test("a repository that has gone fails the listing, and hides no other's worktree from removal", async () => {
  const { admin } = await openOrg();
  const top = tempFolder();
  const first = repository(undefined, "", join(top, "one/app"));
  await admin.call("repositories.create", { host, path: first });
  const clone = { host, path: join(top, "two/app"), clone: first };
  await refusal("already_exists", admin.call("repositories.create", { ...clone, name: "app" }));
  expect(await admin.call("repositories.create", clone)).toMatchObject({ name: "app-2" });
  expect(await refusal("invalid_argument", admin.call("worktrees.diff", { host, worktree: "main" }))).toMatch(/Both/);
  const branches = ["a", "b", "c"].map((branch) => admin.call("worktrees.create", { host, repository: first, branch }));
  const [{ path }] = await Promise.all(branches);

  fs.rmSync(clone.path, { recursive: true });
  expect(await refusal("conflict", admin.call("worktrees.list", { host }))).toContain(clone.path);
  await refusal("conflict", admin.call("worktrees.remove", { host, worktree: "a" }));
  await admin.call("worktrees.remove", { host, worktree: path });
  await admin.call("repositories.remove", { host, repository: clone.path });
  expect((await admin.call("worktrees.list", { host })).items.map(({ branch }) => branch)).toEqual(["main", "b", "c"]);
  await admin.call("repositories.remove", { host, repository: "app" });
  expect((await admin.call("repositories.list")).items).toEqual([]);
});

test("a box's repositories are for those who may use it, and a listing neither starts it nor keeps it busy", async () => {
  const org = await openOrg();
  const { gateway } = org;
  const [ada, bob, eve] = await Promise.all([org.join("ada"), org.join("bob"), org.join("eve", "viewer")]);
  const sandbox = "work";
  const { id } = await ada.call("sandboxes.create", { name: sandbox });
  await output(ada, sandbox, INIT);
  const added = await ada.call("repositories.create", { sandbox, path: "~/app" });
  const { path } = await ada.call("worktrees.create", { sandbox, repository: "./app", branch: "fix" });
  await output(ada, sandbox, "echo new >a", { cwd: path });
  expect((await ada.call("worktrees.diff", { sandbox, worktree: "app.worktrees/fix" })).files).toHaveLength(1);

  const tries = (caller) =>
    Promise.all([
      outcomeOf(caller.call("worktrees.list", { sandbox })),
      outcomeOf(caller.call("worktrees.diff", { sandbox, worktree: "fix" })),
      outcomeOf(caller.call("repositories.create", { sandbox, path: "app" })),
    ]).then((outcomes) => [...new Set(outcomes)].join());
  expect([await tries(ada), await tries(bob), await tries(eve)]).toEqual(["ok", "not_found", "permission_denied"]);
  expect((await ada.call("repositories.list")).items).toEqual([added]);
  expect((await bob.call("repositories.list")).items).toEqual([]);
  expect((await gateway.admin.call("repositories.list")).items).toEqual([]);
  await refusal("permission_denied", ada.call("repositories.create", { host, path: "/" }));

  const activeAt = () => gateway.sql("select active_at from boxes where id = ?", id)[0].active_at;
  gateway.sql("update boxes set active_at = active_at - 1000 where id = ?", id);
  const before = activeAt();
  await ada.call("worktrees.list", { sandbox });
  expect(activeAt()).toBe(before);
  await ada.call("worktrees.commit", { sandbox, worktree: "fix", message: "New" });
  expect(activeAt()).toBeGreaterThan(before);

  const copies = "with recursive n(i) as (select 2 union all select i + 1 from n where i < 50)";
  const columns = "'r' || i, org_id, position, 'r' || i, created_at, '/r' || i, host_id, box_id, workspace_id";
  gateway.sql(`${copies} insert into repositories select ${columns} from repositories, n where id = ?`, added.id);
  await refusal("limit_exceeded", ada.call("repositories.create", { sandbox, path: "copy", clone: "app" }));
  expect(await output(ada, sandbox, "ls")).not.toContain("copy");

  await ada.call("sandboxes.stop", { sandbox });
  await refusal("not_running", ada.call("worktrees.list", { sandbox }));
  expect(await ada.call("sandboxes.get", { sandbox })).toMatchObject({ status: "stopped" });
  await ada.call("sandboxes.remove", { sandbox });
  expect(gateway.sql("select id from repositories where box_id = ?", id)).toEqual([]);
});

test("a workspace's repositories outlast its rebuild", async () => {
  const org = await openOrg();
  const [ada, sandbox] = [await org.join("ada"), "workspace"];
  await ada.call("workspaces.create");
  await output(ada, sandbox, INIT);
  const added = await ada.call("repositories.create", { sandbox, path: "app" });
  expect(added).toMatchObject({ path: "/home/dev/app", place: { kind: "workspace", name: "workspace" } });
  await ada.call("worktrees.create", { sandbox, repository: "app", branch: "fix" });
  await ada.call("workspaces.rebuild", { workspace: sandbox });
  expect((await ada.call("repositories.list")).items).toEqual([added]);
  expect((await ada.call("worktrees.list", { sandbox })).items).toMatchObject([{ branch: "main" }, { branch: "fix" }]);
});

test("a box for review in the gateway's home is shown and applied, as it was reviewed, by platform admins alone", async () => {
  const { gateway, admin } = await openOrg();
  const source = repository({ "a.txt": "a\n", "old.txt": "old\n", "run.sh": "run\n" });
  const runtime = await Runtime.open({ home: gateway.home });
  onTestFinished(() => runtime.close());
  await runtime.create({ name: "plain" });
  const box = await runtime.create({ name: "fix", cwd: "/w", mounts: [{ source, target: "/w", mode: "review" }] });
  const inBox = (script) => box.run(["sh", "-ec", script], { check: true });
  await inBox("echo b >>a.txt; mv old.txt new.txt; chmod 700 run.sh; echo é >'é x'; printf '\\0' >bin");

  expect((await admin.call("reviews.list")).items).toEqual([
    { id: box.id, name: "fix", status: "running", folders: [source] },
  ]);
  const diff = await admin.call("reviews.diff", { box: "fix" });
  expect(diff).toMatchObject({ folder: source, omitted_files: 0 });
  expect(diff.files).toMatchObject([
    { path: "a.txt", lines: { added: 1, deleted: 0 }, hunks: "@@ -1 +1,2 @@\n a\n+b\n" },
    { path: "bin", status: "added", lines: null, hunks: null },
    { path: "new.txt", from: "old.txt", hunks: "" },
    { path: "run.sh", old_mode: "100644", new_mode: "100700" },
    { path: "é x", hunks: "@@ -0,0 +1 @@\n+é\n" },
  ]);
  const owner = await gateway.join("olga", "owner");
  await refusal("permission_denied", owner.call("reviews.diff", { box: "fix" }));
  await refusal("not_found", admin.call("reviews.diff", { box: "other" }));

  const some = { box: "fix", paths: ["a.txt", "new.txt"], reviewed: diff.id };
  await inBox("echo more >>bin");
  await refusal("conflict", admin.call("reviews.apply", some));
  await inBox("printf '\\0' >bin");
  expect(await admin.call("reviews.apply", some)).toEqual({ applied: 2, branches: [] });
  expect(sh(source, "git status --porcelain")).toBe(" M a.txt\n D old.txt\n?? new.txt\n");
  await inBox("git -c user.name=A -c user.email=a@b commit -qam Work");
  expect(await admin.call("reviews.apply", { box: "fix" })).toEqual({ applied: 3, branches: ["holdfast/fix"] });
});
