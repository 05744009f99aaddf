// Ordinary work in the `system` image.
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { openRuntime, tempFolder, tempHome, testWith, writeFiles } from "./support/machine.ts";
import { openCli } from "./support/programs.ts";
import { sh } from "./support/streams.ts";

async function inProject(files, script) {
  const cwd = writeFiles(tempFolder("mon projet é"), files);
  const { status, stdout, stderr } = await openCli().with({ cwd }, "run --here --", ["sh", "-ec", script]);
  expect(status, stderr).toBe(0);
  return { cwd, stdout };
}

testWith("git")("git commits in a project whose path has spaces and accents", async () => {
  const commit = "git -c user.name=Tester -c user.email=tester@example.com commit -qm first";
  const { cwd, stdout } = await inProject({ file: "" }, `git init -q; git add .; ${commit}; git log --format=%s; pwd`);
  expect(stdout).toBe(`first\n${cwd}\n`);
  expect(fs.statSync(join(cwd, ".git/HEAD")).uid).toBe(process.geteuid());
});

test("npm installs a package and runs a script", async () => {
  const files = {
    "package.json": JSON.stringify({ scripts: { go: "node -p \"require('dep')\"" } }),
    "dep/package.json": JSON.stringify({ name: "dep", version: "1.0.0" }),
    "dep/index.js": "module.exports = require('os').userInfo().uid",
  };
  const { stdout } = await inProject(
    files,
    "npm install --offline --install-links --silent ./dep; npm run --silent go",
  );
  expect(stdout).toBe(`${process.geteuid()}\n`);
});

testWith("python3")("python makes a venv with pip, and runs a process pool", async () => {
  const program = "import multiprocessing as m, ssl\nif __name__ == '__main__': print(m.Pool(2).map(abs, [-1, -2]))";
  const { stdout } = await inProject(
    { "pool.py": program },
    "python3 -m venv env; env/bin/pip -V; env/bin/python pool.py",
  );
  expect(stdout).toMatch(/^pip .*\n\[1, 2\]\n$/);
});

testWith("cc", "make")("make and gcc build a program", async () => {
  const files = { Makefile: "all: hello", "hello.c": '#include <stdio.h>\nint main() { puts("built"); }' };
  expect((await inProject(files, "make -s -j2; ./hello")).stdout).toBe("built\n");
});

test("a server on localhost is reached by name and by address", async () => {
  const program = `require("http").createServer((_, reply) => reply.end("hi")).listen(8080, "localhost", async () => {
    for (const host of ["localhost", "127.0.0.1"]) console.log(await (await fetch(\`http://\${host}:8080\`)).text());
    process.exit();
  })`;
  expect((await inProject({ "server.js": program }, "node server.js")).stdout).toBe("hi\nhi\n");
});

test("the usual devices, alternatives and certificates are there", async () => {
  const script = "echo out > /dev/stdout; head -c 4 /dev/urandom | wc -c; cat <(echo fd); awk 'BEGIN { print 1 }'";
  const { stdout } = await (await openRuntime()).run(["bash", "-ec", `${script}; ls -L /etc/ssl/certs | wc -l`]);
  expect(stdout).toBe(`out\n4\nfd\n1\n${fs.readdirSync("/etc/ssl/certs").filter((n) => !/snakeoil/.test(n)).length}\n`);
});

test("tools on the caller's PATH work through a version manager, and the rest of home stays hidden", async () => {
  const home = writeFiles(tempFolder(), {
    ".nvm/versions/tool/v1.2.3/lib/message": "from the manager",
    ".nvm/versions/tool/v1.2.3/bin/tool": '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/../lib/message"',
    "projects/private/script.sh": "#!/bin/sh\necho from a project",
    "projects/private/.env": "secret",
    ".local/share/keyring": "secret",
    ".cargo/bin/cargo": "#!/bin/sh\necho from cargo",
    ".cargo/credentials.toml": "secret",
    ".ssh/key": "secret",
  });
  fs.mkdirSync(join(home, ".local/bin"));
  fs.symlinkSync("versions/tool/v1.2.3", join(home, ".nvm/current"));
  const links = { tool: ".nvm/current/bin/tool", script: "projects/private/script.sh", key: ".ssh/key" };
  for (const [name, target] of Object.entries(links))
    fs.symlinkSync(join(home, target), join(home, ".local/bin", name));
  const cli = openCli(undefined, {
    HOME: home,
    PATH: `${home}/.local/bin:${home}/.cargo/bin:${home}:${dirname(process.execPath)}:/usr/bin:/bin`,
  });

  const { stdout } = await cli("run --", sh("tool; echo; script; cargo; grep -Rl secret ~; touch ~/.cargo/bin/new"));
  expect(stdout).toBe("from the manager\nfrom a project\nfrom cargo\n");
  expect(fs.readdirSync(join(home, ".cargo/bin"))).toEqual(["cargo"]);

  writeFiles(home, { "elsewhere/late": "#!/bin/sh\necho installed later" });
  fs.symlinkSync("../../elsewhere/late", join(home, ".local/bin/late"));
  expect((await cli("run -- late")).stdout).toBe("installed later\n");
});

test("a home longer than a socket's path, with commas and colons in it, works", async () => {
  const cli = openCli(tempHome(`${"long, odd: é ".repeat(12)}/${"x".repeat(200)}`));
  await cli("create --name far");
  await cli("exec far --", sh("echo kept > note"));
  await cli("restart far");
  expect((await cli("exec far -- cat note")).stdout).toBe("kept\n");
  expect((await cli("rm -f far")).status).toBe(0);
  expect(fs.readdirSync(join(cli.home, "boxes"))).toEqual([]);
});

test("a box's files of any depth and mode are deleted with it, and its mounts are not", async () => {
  const [home, source] = [tempHome(), writeFiles(tempFolder(), { precious: "" })];
  const box = await (await openRuntime(home)).create({ mounts: [{ source, target: "/mnt" }] });
  const burrow = "const fs = require('fs'); for (let i = 0; i < 3000; i++) { fs.mkdirSync('d'); process.chdir('d') }";
  await box.run(["node", "-e", burrow], { check: true });
  await box.run(sh(`ln -s ${source} link; mkdir -p shut/in; chmod 0 shut/in shut`), { check: true });
  await box.remove({ force: true });
  expect([fs.readdirSync(join(home, "boxes")), fs.readdirSync(source)]).toEqual([[], ["precious"]]);
});
