import { expect } from "vitest";
import { equip, guestRelease, test } from "../vm/rig.ts";
import { output, refusal, sharedGateway } from "./rig.ts";

const openOrg = sharedGateway();
const isInVm = async (caller, name) => (await output(caller, name, "uname -r")) === guestRelease();

test("an org cannot require what its gateway has not set up", async () => {
  const { admin } = await openOrg();
  expect(await refusal("unsupported", admin.call("orgs.update", { require_vm: true }))).toMatch("holdfast vm setup");
  expect((await admin.call("orgs.get")).settings.require_vm).toBe(false);
});

test("once an org requires virtual machines, no box of it starts on the host's kernel", async () => {
  const org = await openOrg();
  await equip(org.gateway.home);
  const [owner, ada] = [await org.join("own", "owner"), await org.join("ada")];
  await ada.call("sandboxes.create", { name: "old" });
  await output(ada, "old", "echo kept > /tmp/file");
  expect(await isInVm(ada, "old")).toBe(false);

  await refusal("permission_denied", owner.call("orgs.update", { require_vm: true }));
  expect((await org.admin.cli("org set require_vm=maybe")).stderr).toMatch("takes true or false");
  expect((await org.admin.cli("org set require_vm=true")).stderr).toMatch("until their next start: 1.");
  for (const operation of ["sandboxes.create", "workspaces.create"])
    expect(await refusal("permission_denied", ada.call(operation, { driver: "namespace" }))).toMatch(
      "requires virtual",
    );
  expect(await ada.call("sandboxes.create", { start: false })).toMatchObject({ driver: "vm" });

  await ada.call("sandboxes.restart", { sandbox: "old", grace_ms: 0 });
  expect(await ada.call("sandboxes.get", { sandbox: "old" })).toMatchObject({ driver: "vm" });
  expect(await output(ada, "old", "uname -r; cat /tmp/file")).toBe(`${guestRelease()}\nkept`);
  // An older gateway must refuse these, and not read past what it does not know.
  const stored = [
    ...org.gateway.sql("select settings as text from orgs where name = ?", org.name),
    ...org.gateway.sql("select record as text from boxes where name = 'old'"),
  ];
  expect(stored.map(({ text }) => JSON.parse(text).version)).toEqual([2, 2]);
});

test("a workspace changes driver at its next start, with its home, token and secrets", async () => {
  const { admin, gateway } = await openOrg();
  await equip(gateway.home);
  const workspace = "workspace";
  await admin.call("secrets.set", { secret: "KEY", value: "the value" });
  await admin.call("workspaces.create", { secrets: ["KEY"] });
  await output(admin, workspace, "echo mine > ~/file");
  expect((await admin.cli("workspace update workspace --driver vm")).status).toBe(0);
  expect((await admin.cli("workspace show")).stdout).toMatch(/driver +namespace, and vm from its next start/);

  await admin.call("workspaces.stop", { workspace });
  expect(await admin.call("workspaces.start", { workspace })).toMatchObject({ driver: "vm", root_driver: "vm" });
  const script = 'uname -r; cat ~/file /run/holdfast/secrets/KEY; test -s "$HOLDFAST_TOKEN_FILE"';
  expect(await output(admin, workspace, script)).toBe(`${guestRelease()}\nmine\nthe value`);
});
