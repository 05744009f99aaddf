// The project as its users get it.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT, tempFolder, testWith, writeFiles } from "./support/machine.ts";
import { openCli, start } from "./support/programs.ts";

test("the package exports what its source does, and no more", async () => {
  const listing = await start([process.execPath, "-p", "Object.keys(require('holdfast')).join()"], { cwd: ROOT }).done;
  expect(listing.stdout).toBe("HoldfastError,Runtime,connect,runAgent\n");
  expect(Object.keys(await import("../src/index.ts")).sort()).toEqual([
    "HoldfastError",
    "Runtime",
    "connect",
    "runAgent",
  ]);
});

test("a plain run does without the parts of Node that take milliseconds to load", async () => {
  const folder = tempFolder();
  writeFiles(folder, { "list.cjs": 'process.on("exit", () => console.log(process.moduleLoadList.join("\\n")))' });
  const cli = openCli();
  expect((await cli("run -- true")).status).toBe(0); // a home's first box also makes its layers
  const { stdout } = await cli.with({ env: { NODE_OPTIONS: `--require ${folder}/list.cjs` } }, "run -- true");
  const loaded = ["net", "fs/promises", "crypto", "http", "tls", "zlib"].filter((name) =>
    stdout.includes(`NativeModule ${name}\n`),
  );
  expect(loaded).toEqual(["net"]);
});

testWith("cc")("the keeper builds clean under strict warnings", async () => {
  const build = start(["sh", join(ROOT, "keeper/build"), join(tempFolder(), "keeper"), "-Werror"]);
  expect(await build.done).toEqual({ status: 0, stdout: "", stderr: "" });
});

testWith("cc")("npm start builds this project inside a box", async () => {
  const copy = tempFolder("a copy");
  const parts = [
    // Compiling the keeper is tried above, and in install.test.ts.
    "dist/keeper",
    "entry",
    "keeper",
    "node_modules",
    "scripts",
    "src",
    "web",
    "package.json",
    "package-lock.json",
    "tsconfig.json",
  ];
  execFileSync("cp", ["-a", "--parents", ...parts, copy], { cwd: ROOT });
  const script =
    "npm start --silent -- --version; rm dist/library.cjs; npm start --silent -- run --here -- npm run build";
  expect(await openCli().shell(script, { cwd: copy })).toMatchObject({ status: 0 });
  expect(fs.readdirSync(join(copy, "dist"))).toEqual(expect.arrayContaining(["library.cjs", "types"]));
});
