// Installs the project outside its checkout, offline and with install scripts off.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { bash, scriptedModel } from "./headless/support/model.ts";
import { isLong, pathWithQuickCompilers, ROOT, tempFolder, tempHome, testWith, writeFiles } from "./support/machine.ts";
import { start } from "./support/programs.ts";

const USE = `import { Runtime } from "holdfast";
const runtime = await Runtime.open();
console.log((await runtime.run(["echo", "library"])).stdout.trim());`;

function run(cwd, program, ...args) {
  const env = Object.entries(process.env).filter(([name]) => !/^(npm_|GIT_)/.test(name));
  return execFileSync(program, args, { cwd, env: Object.fromEntries(env), encoding: "utf8", stdio: "pipe" }).trim();
}

/** What a clone would hold. */
function copyOfSources() {
  const copy = tempFolder("holdfast");
  const names = fs
    .readdirSync(ROOT)
    .filter((name) => ![".git", ".cache", "dist", "node_modules", "test", "bench"].includes(name));
  run(ROOT, "cp", "-r", ...names, copy);
  return copy;
}

/** In place of a registry. npm keeps those that the package needs, and takes the others away. */
function lendDependencies(project) {
  const { packages } = JSON.parse(fs.readFileSync(join(ROOT, "package-lock.json"), "utf8"));
  const needed = Object.keys(packages).filter((path) => path && !packages[path].dev && fs.existsSync(join(ROOT, path)));
  run(ROOT, "cp", "-a", "--parents", ...needed.filter((path) => !path.includes("/node_modules/")), project);
}

function install(spec) {
  const project = writeFiles(tempFolder("my project"), { "package.json": "{}", "use.mjs": USE });
  lendDependencies(project);
  run(project, "npm", "install", "--offline", "--ignore-scripts", "--no-audit", "--allow-git=all", spec);
  const use = (words, env) => start(words, { cwd: project, env: { HOLDFAST_HOME: tempHome(), ...env } }).done;
  return {
    installed: join(project, "node_modules/holdfast"),
    project,
    cli: (env?) => use(["node_modules/.bin/holdfast", "run", "--allow", "a.test", "--", "echo", "cli"], env),
    agent: async () => {
      const { url } = await scriptedModel([bash("hostname"), ({ body }) => body.messages.at(-1).content]);
      return use(["node_modules/.bin/holdfast-agent", "--base-url", url, "--model", "m", "exec", "--auto", "go"], {
        HOME: tempFolder(),
      });
    },
    async gateway() {
      const cli = ["node_modules/.bin/holdfast"];
      const { stdout } = start([...cli, "serve", "--listen", "0"], {
        cwd: project,
        env: { HOLDFAST_HOME: tempHome() },
      });
      await stdout.until("admin-token");
      const [, HOLDFAST_URL, HOLDFAST_TOKEN_FILE] = /login (\S+) < (\S+)/.exec(stdout.text);
      return use([...cli, "whoami"], { HOLDFAST_URL, HOLDFAST_TOKEN_FILE });
    },
    library: (env?) => use([process.execPath, "use.mjs"], env),
  };
}

testWith("cc")("the tarball has a static keeper and types, and needs no compiler", async () => {
  const source = copyOfSources();
  run(ROOT, "cp", "-a", "--parents", "dist/keeper", source);
  fs.symlinkSync(join(ROOT, "node_modules"), join(source, "node_modules"));
  const tarball = join(source, run(source, "env", `PATH=${pathWithQuickCompilers()}`, "npm", "pack", "--silent"));
  const { installed, project, cli, library, agent, gateway } = install(tarball);

  expect(await cli({ CC: "false" })).toEqual({ status: 0, stdout: "cli\n", stderr: "" });
  expect(await library({ CC: "false" })).toEqual({ status: 0, stdout: "library\n", stderr: "" });
  expect(await agent()).toMatchObject({ status: 0, stdout: "holdfast\n" });
  expect((await gateway()).stdout).toMatch(/^admin, platform admin/);
  const folder = join(installed, "dist/keeper");
  const keeper = fs.readdirSync(folder).find((name) => name.includes(process.arch));
  expect(fs.readFileSync(join(folder, keeper), "latin1").slice(0, 4096)).not.toMatch(/ld-(linux|musl)/);

  writeFiles(project, { "typed.mts": `${USE}\n// @ts-expect-error\nawait runtime.run("a string");` });
  const flags = [
    "--noEmit",
    "--strict",
    "--module",
    "nodenext",
    "--types",
    "node",
    "--typeRoots",
    `${ROOT}/node_modules/@types`,
  ];
  expect(run(project, join(ROOT, "node_modules/.bin/tsc"), ...flags, "typed.mts")).toBe("");
});

if (isLong) {
  testWith("cc", "git")("a git install builds itself on first use, or says what it lacks", async () => {
    const source = copyOfSources();
    run(source, "git", "init", "-q");
    run(source, "git", "add", ".");
    run(source, "git", "-c", "user.name=Tester", "-c", "user.email=tester@example.com", "commit", "-qm", "All");
    const { installed, cli, library } = install(`git+file://${source}`);
    expect(fs.existsSync(join(installed, "dist"))).toBe(false);

    expect(await cli({ CC: "false" })).toMatchObject({
      status: 125,
      stderr: expect.stringContaining("Install a C compiler"),
    });
    expect(await cli({ PATH: pathWithQuickCompilers() })).toEqual({ status: 0, stdout: "cli\n", stderr: "" });
    expect(await library({ CC: "false" })).toEqual({ status: 0, stdout: "library\n", stderr: "" });
  });
}
