// The commands that are for a gateway, as people type them.
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tempFolder, tempHome, writeFiles } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";
import { openTerminal } from "../support/terminal.ts";
import { output, sharedGateway } from "./rig.ts";

const openOrg = sharedGateway();
const failing = (message) => ({ status: 125, stderr: expect.stringMatching(message) });

test("an invite signs someone in, commands then act on the gateway, and logout ends that", async () => {
  const { gateway, admin, name } = await openOrg();
  const [cli, { stdout: link }] = [openCli(), await admin.cli("member invite ada")];
  expect(await cli("whoami")).toMatchObject(failing(/holdfast login/));
  expect(await cli("login", [link.trim()])).toMatchObject(failing(/Others can read an argument/));
  expect((await cli.with({ input: `\ufeff ${link.trim()}\r\n` }, "login")).stdout).toMatch(
    `as ada, member of ${name}.`,
  );
  expect(fs.statSync(join(cli.home, "keys/login.json")).mode & 0o777).toBe(0o600);

  const piped = await cli.with({ input: "in\n" }, "run -i --name box --expiry 1h --", ["sh", "-c", "cat; exit 3"]);
  expect(piped).toMatchObject({ status: 3, stdout: "in\n" });
  expect((await cli("extend box 1d")).stdout).toMatch(/^box expires in 1d/);
  expect((await admin.cli("ls")).stdout).toMatch(/CREATOR.*\n.*box.*ada/);
  expect(await cli("run --rm -v /tmp:/work -- true")).toMatchObject(failing(/path of the host.*HOLDFAST_URL=local/));
  expect(JSON.parse((await cli.with({ env: { HOLDFAST_URL: "local" } }, "ls --json")).stdout)).toEqual([]);
  await cli.with({ env: { HOLDFAST_URL: "local" } }, "create --name mine");
  expect(await cli("diff mine")).toMatchObject(failing(/but this machine has one.*HOLDFAST_URL=local/));
  expect(await cli("rm -f mine")).toEqual({ status: 0, stdout: "", stderr: expect.stringMatching(/machine has one/) });
  await cli.with({ env: { HOLDFAST_URL: "local" } }, "rm mine");
  // A stored token goes to no other gateway.
  const elsewhere = { env: { HOLDFAST_URL: `http://localhost:${gateway.port}` } };
  expect(await cli.with(elsewhere, "ls")).toMatchObject(failing(/needs a token/));
  await cli("logout");
  expect(await cli.json("ls --json")).toEqual([]);
});

test("the client reads policy files and scripts, and copies files both ways", async () => {
  const ada = await (await openOrg()).join("ada");
  const folder = writeFiles(tempFolder(), {
    "policy.yaml":
      "\ufeffversion: 1\r\nnetwork_policies:\r\n  api:\r\n    endpoints: [{host: a.test, port: 443}]\r\n    binaries: [{path: /usr/bin/curl}]\r\n",
    "bad.yaml": "version: 1\nnetwork_polices: {}\n",
    "tree/a/file": "text",
  });
  const { stdout, stderr } = await ada.cli.shell(
    `holdfast create --name box --policy policy.yaml && holdfast cp tree box:/tmp/tree && holdfast cp box:/tmp/tree back
     holdfast create --policy bad.yaml`,
    { cwd: folder },
  );
  expect([stdout, stderr]).toEqual([expect.any(String), expect.stringMatching(/bad\.yaml:2/)]);
  expect(fs.readFileSync(join(folder, "back/a/file"), "utf8")).toBe("text");
  const { network } = await ada.call("sandboxes.get", { sandbox: "box" });
  expect(Object.keys(network.policy.network_policies)).toEqual(["api"]);
});

test("a workspace's commands, from create to rm", async () => {
  const { admin } = await openOrg();
  const { cli } = admin;
  const script = join(writeFiles(tempFolder(), { "setup.sh": "echo setting up \x1b[2J\r\nexit 4\r\n" }), "setup.sh");
  expect(JSON.parse((await cli.with({ input: "value\n" }, "secret set KEY --json")).stdout)).toMatchObject({
    name: "KEY",
  });
  expect(await cli("workspace create dev --secret KEY -e", ["A=it's so"])).toMatchObject({
    status: 0,
    stdout: "dev\n",
  });
  const command = [
    "sh",
    "-c",
    'echo "$A $PWD $(cat /run/holdfast/secrets/KEY) $(cat) $1 $HOLDFAST_TOKEN"; exit 5',
    "sh",
    "a  $b",
  ];
  expect(await cli.with({ input: "in" }, "workspace shell dev --", command)).toMatchObject({
    status: 5,
    stdout: expect.stringMatching(/^it's so \/home\/dev value in a {2}\$b hf_\S+\n$/),
  });
  const setup = await cli("workspace setup dev --script", [script]);
  expect(await cli("workspace setup dev --script /dev/null")).toMatchObject(failing(/is empty/));
  expect(setup).toMatchObject({ status: 1, stderr: expect.stringMatching(/failed \(exited with 4\)/) });
  expect(setup.stdout).toMatch(/^setting up \S+2J\n$/);
  expect(setup.stdout).not.toContain("\x1b");
  expect(await cli("workspace shell -- dev")).toMatchObject(failing(/no workspace "workspace".*such as "dev"/));
  expect(await cli("workspace update dev --secret KEY@a.test")).toMatchObject(failing(/holdfast secret set NAME/));
  await cli("workspace update dev --unset-env A -l team=core --reset setup");
  expect((await cli("workspace port add dev 3000")).stdout).toMatch(/^http:\/\/3000-\w+\.localhost:\d+\n$/);
  expect((await cli("workspace show dev")).stdout).toMatch(
    /variables +-\nlabels +team=core\n.*setup +-\nports +3000\n/s,
  );
  expect((await cli("workspace ls")).stdout).toMatch(/\ndev +running +system +dev/);
  for (const verb of ["rebuild", "rm"]) expect(await cli(`workspace ${verb} dev`)).toMatchObject(failing(/Add --yes/));
  expect(await cli("workspace rm dev --yes")).toMatchObject({ status: 0 });
  expect((await cli.json("audit --json -n 1"))[0]).toMatchObject({ action: "workspaces.remove", target: "dev" });
  expect((await cli("secret ls -q")).stdout).toBe("KEY\n");
  expect(await cli("secret rm ABSENT KEY")).toMatchObject({ ...failing(/ABSENT/), stdout: "KEY\n" });
});

test("at a terminal, a token is not shown, a shell opens, and a rebuild asks first", async () => {
  const org = await openOrg();
  const ada = await org.join("ada");
  await ada.call("workspaces.create");
  const terminal = await openTerminal(tempHome());
  await terminal.enter(`holdfast login ${org.gateway.url}`, /invite link.*:$/);
  await terminal.enter(ada.token, /Signed in.*host>$/s);
  expect(terminal.text()).not.toContain(ada.token);
  await terminal.enter("holdfast workspace shell workspace", /\$$/);
  await terminal.enter(
    "touch /var/tmp/old; echo $HOLDFAST_WORKSPACE $(tty); exit",
    /workspace \/dev\/pts\/\d.*host>$/s,
  );
  for (const [answer, left] of [
    ["", "old"],
    ["y", ""],
  ]) {
    await terminal.enter("clear", /^host>$/);
    await terminal.enter("holdfast workspace rebuild workspace", /outside "\/home\/dev"\?/);
    await terminal.enter(answer, /host>$/);
    expect(await output(ada, "workspace", "ls /var/tmp")).toBe(left);
  }
});

test("settings and tokens are changed and shown, and users' text stays text", async () => {
  const { admin } = await openOrg();
  const { cli } = admin;
  await cli("org set sandbox-idle=never quotas.boxes=5 quotas.memory=2g hostnames=a.test,*.b.test");
  await cli("org set quotas.boxes=");
  expect((await cli("org show")).stdout).toMatch(
    /sandbox_idle +none\n.*quotas.boxes +-\nquotas.memory +2.*in use.*a\.test,\*\.b\.test/s,
  );
  expect(await cli("org set sandbox_expiry=31d")).toMatchObject(failing(/from 1s to 30d/));
  const ada = await admin
    .call("invites.create", { name: "ada" })
    .then(({ link }) => admin.call("invites.accept", { code: link.split("#")[1] }));
  const own = openCli(tempHome(), { ...admin.env, HOLDFAST_TOKEN: ada.token });
  expect((await own("token create --expiry 1h --role viewer", ["two\nlines\x1b[2J"])).stdout).toMatch(/^hf_\S+\n$/);
  const { stdout } = await own("token ls");
  expect([stdout.split("\n").length, stdout.includes("\x1b")]).toEqual([4, false]);
});
