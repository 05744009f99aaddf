// holdfast.yaml: what it does, when it counts, and what `init` writes.
import * as fs from "node:fs";
import { expect } from "vitest";
import { readProject } from "../../src/cli/project/format.ts";
import { effectsOf, holdsBack } from "../../src/cli/project/model.ts";
import { draftProject } from "../../src/cli/project/template.ts";
import { inSh, openAccount, repository } from "../support/git.ts";
import { tempFolder, testWith, writeFiles } from "../support/machine.ts";
import { serve } from "../support/servers.ts";
import { openTerminal } from "../support/terminal.ts";

const test = testWith("git");
const refused = (why) => ({ status: 125, stdout: "", stderr: expect.stringMatching(why) });
const withFile = (text, files = {}) => repository({ "holdfast.yaml": `version: 1\n${text}\n`, "src/a": "", ...files });
const effects = (text) => effectsOf(readProject("/project/holdfast.yaml", Buffer.from(text)));

test("it counts only once trusted, and only as it was then", async () => {
  const [{ at }, top] = [openAccount(), withFile("here: true\nenv: { FROM: file }")];
  const cli = at(`${top}/src`);
  expect(await cli("run -- printenv FROM")).toEqual(refused(/not trusted yet.*holdfast trust.*--no-project-config/));
  expect(await cli("run --no-project-config -- printenv FROM")).toEqual({ status: 1, stdout: "", stderr: "" });
  expect((await cli("trust --check")).status).toBe(1);
  expect(await cli("trust")).toMatchObject({ status: 0, stderr: expect.stringMatching(/--here\n +--env FROM=file\n/) });

  const { stdout, stderr } = await cli("run --", inSh("printenv FROM; echo '# a remark' >> ../holdfast.yaml"));
  expect([stdout, stderr]).toEqual(["file\n", expect.stringMatching("../holdfast.yaml")]);
  for (const command of ["run -- true", "create", "claude"])
    expect(await cli(command)).toEqual(refused("has changed since"));
  await cli("trust");
  expect(await at(withFile("here: true\nenv: { FROM: file }\n# a remark"))("run -- true")).toEqual(
    refused("not trusted"),
  );
  await cli("trust --revoke");
  expect(await cli("run -- true")).toEqual(refused("not trusted"));
});

test.each([
  ["its policy", "echo 'landlock: { compatibility: best_effort }' >> policy.yaml"],
  ["where its mount leads", "mv src old; ln -s /usr src"],
])("a change to %s takes the trust away too", async (_, change) => {
  const top = withFile("here: true\npolicy: policy.yaml\nvolumes: [./src:/data:ro]", { "policy.yaml": "version: 1\n" });
  const cli = openAccount().at(top);
  await cli("trust");
  expect((await cli("run --", inSh(`test -e /data/a; ${change}`))).status).toBe(0);
  expect(await cli("run -- true")).toEqual(refused("has changed since"));
});

test("a box that deletes it does not get to see what it hid", async () => {
  const cli = openAccount().at(withFile("hide: [.env, .env.missing]", { ".env": "secret" }));
  await cli("trust");
  expect((await cli("run --here --", inSh("cat .env; rm holdfast.yaml"))).stdout).toBe("");
  expect(await cli("run --here -- cat .env")).toMatchObject({
    stdout: "",
    stderr: expect.stringMatching("stays hidden"),
  });
  await cli("trust --revoke");
  expect((await cli("run --here -- cat .env")).stdout).toBe("secret");
});

test("a box that deletes it, or makes a project of a subfolder, does not quietly free the next box", async () => {
  const [{ at }, top] = [openAccount(), withFile("here: true\nvolumes: [./src:/data:ro]")];
  await at(top)("trust");
  await at(top)("run -- mkdir src/.git");
  expect((await at(`${top}/src`)("run -- true")).stderr).toMatch("does not count here");
  await at(top)("run -- rm holdfast.yaml");
  expect(await at(top)("run --here -- true")).toEqual(refused(/has gone.*trust --revoke/));
  await at(top)("trust --revoke");
  expect(await at(top)("run --here -- true")).toMatchObject({ status: 0, stderr: "" });
});

test.each([
  ["review: true", true],
  ["driver: vm", true],
  ["limits: { pids: 100 }", true],
  ["volumes: [cache:/cache:ro]", true],
  ["here: true\ndriver: namespace\nallow: a.test\nvolumes: [cache:/cache]\nlimits: {}", false],
])("whether %j holds a box back: %s", (text, holds) => {
  expect(holdsBack(readProject("/project/holdfast.yaml", Buffer.from(`version: 1\n${text}`)))).toBe(holds);
});

test.each([
  ["link", "rm link"],
  ["app/.env", "chmod 400 app"],
  ["app/.env", "mkdir app/.git"],
])("what it hides as %s stays hidden after `%s`", async (path, trick) => {
  const [{ at }, top] = [
    openAccount(),
    withFile(`here: true\nhide: ${path}`, { "app/.env": "secret", "app/open": "open" }),
  ];
  fs.symlinkSync("app/.env", `${top}/link`);
  await at(top)("trust");
  await at(top)("run --", inSh(trick));
  const cwd = trick.endsWith(".git") ? `${top}/app` : top;
  const { stdout } = await at(cwd)("run --here --writable-git -- sh -c", [
    `chmod 755 ${top}/app; cat ${top}/app/.env ${top}/app/open`,
  ]);
  expect(stdout).toBe("open");
});

test("at a terminal it shows what has changed, and asks", async () => {
  const [{ at, cli }, top] = [openAccount(), withFile("allow: a.test")];
  await at(top)("trust");
  fs.writeFileSync(`${top}/holdfast.yaml`, 'version: 1\nenv: { A: "\\e[2Jb" }\n');
  const terminal = await openTerminal(cli.home);
  await terminal.enter(
    `cd ${top}; holdfast run -- true`,
    /\+ --env 'A=\\u001b\[2Jb'\n {2}- --allow a\.test\n.*\[y\/N\]$/,
  );
  await terminal.enter("", /Read it and/);
  await terminal.enter(
    `clear; holdfast run -it -- sh -c 'echo re""ady; read x; echo "got $x"'`,
    /^(?!.*Read it).*\[y\/N\]$/s,
  );
  await terminal.enter("y", /ready$/);
  await terminal.enter("typed", /got typed/);
});

test("flags add to it and outrank it, and what this machine lacks is left out aloud", async () => {
  const { port } = await serve(() => {});
  const top = withFile(
    `allow: [a.test]\nsecrets: { SET: a.test, UNSET: a.test }\nports: [${port}]\nenv: { A: file, B: file }\ncaches: [npm, cargo]\nlimits: { pids: 50 }`,
  );
  const cli = openAccount().at(top, { SET: "a-secret-value" });
  await cli("trust");
  const { stderr } = await cli("create --name box --allow b.test -e A=flag --pids 60");
  expect(stderr).toMatch(/UNSET, which is not set.*\n.*is taken/);
  const { network, limits } = JSON.parse((await cli("inspect box")).stdout);
  expect([network.allow, network.secrets.map(({ name }) => name), limits.pids]).toEqual([
    ["a.test", "b.test"],
    ["SET"],
    60,
  ]);
  expect(
    (await cli("exec box --", inSh("echo $A $B; mkdir $npm_config_cache; echo kept > $npm_config_cache/a"))).stdout,
  ).toBe("flag file\n");
  expect((await cli("run --", inSh("cat $npm_config_cache/a"))).stdout).toBe("kept\n");
});

test.each([
  ["alow: [a.test]", /:2:1: .*"allow"/],
  ["allow: [a.test, 'a b']", /:2:17: /],
  ["presets: [nmp]", /"npm"/],
  ["ports: [80:http]", /"http" is not one/],
  ["secrets: { KEY: hunter2 }", /^(?!.*hunter2).*takes the hosts/],
  ["secrets: [KEY]", /must be a map/],
  ["hide: [../.env]", /within this file's folder/],
  ["github: [just-a-name]", /OWNER\/REPO/],
  ["limits: { memory: lots }", /a size with a unit/],
  ["image: rootfs:./root", /could change/],
  ["driver:", /:2:.*"driver" is empty/],
  ["policy: /dev/tty", /within this file's folder/],
  ["ssh_agent: true", /Pass its flag/],
])("%s is refused by its line", (line, message) => {
  expect(() => effects(`version: 1\n${line}\n`)).toThrow(message);
});

test("it reads the same as Windows saves it, and needs its version", () => {
  const text = "version: 1\nallow:  \n  - a.test \nports: 3000\n";
  expect(effects(`\ufeff${text.replaceAll("\n", "\r\n")}`)).toEqual(["--allow a.test", "--publish 3000"]);
  expect(() => effects("here: true")).toThrow(/lacks "version"/);
  expect(() => effects("version: 2")).toThrow(/upgrade/);
});

test("init writes what the project needs, and hands nothing over by itself", async () => {
  const files = {
    "package.json": JSON.stringify({ scripts: { build: "vite build", dev: "vite" } }),
    "api/requirements.txt": "",
    "core/Cargo.toml": "",
    Dockerfile: "FROM node:22 AS build\n",
    ".env": "STRIPE_SECRET_KEY=hunter2\n",
    ".env.example": "export MAPS_TOKEN=\n",
  };
  const top = repository(files, "git remote add origin git@github.com:acme/site.git");
  const { at } = openAccount({
    ".cargo/registry/index/index.mirror.test-0123456789abcdef/config.json": '{"dl": "https://files.mirror.test/x"}',
  });
  const cli = at(`${top}/api`, { CARGO_HOME: undefined });
  expect((await cli("init")).status).toBe(0);
  const text = fs.readFileSync(`${top}/holdfast.yaml`, "utf8");
  expect(effects(text).join("; ")).toBe(
    "--here; --preset npm; --preset pip; --allow index.mirror.test; --allow files.mirror.test; --publish 5173; --hide /project/.env; " +
      "a cache volume for npm; a cache volume for pip; a cache volume for cargo",
  );
  expect(text).toMatch(/node:22.*# github: \[acme\/site\].*STRIPE_SECRET_KEY: \[api.stripe.com\].*MAPS_TOKEN/s);
  expect(text).not.toMatch("hunter2");
  expect(await cli("run -- true")).toEqual(refused("not trusted"));
  expect(await cli("init")).toEqual(refused("exists"));
});

test("every sample in what init writes is valid", () => {
  const text = draftProject(writeFiles(tempFolder(), { "a.txt": "" }));
  expect(effects(text)).toEqual(["--here"]);
  expect(effects(text.replace(/^# (?=[a-z_]+:| {2})/gm, ""))).toHaveLength(13);
});

test("`init` gets through a megabyte of blanks", () => {
  const files = {
    ".env": `${" ".repeat(1e6)}\n\texport MY_KEY=x`,
    ".devcontainer.json": `${"\n".repeat(1e6)} "image": "a:1"`,
  };
  expect(draftProject(writeFiles(tempFolder(), files))).toMatch(/project's a:1.*MY_KEY/s);
});
