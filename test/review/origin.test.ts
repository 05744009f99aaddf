// The patch of a folder in an image, against an untouched box of that image.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { Side } from "../../src/box/review/origin/side.ts";
import { DEV, hasManyIds, shell } from "../images/support.ts";
import { openRuntime, tempFolder, testWith } from "../support/machine.ts";
import { buildImage, busyboxLayer, writeLayout } from "../support/registry.ts";
import { asGitSees, COMMIT_ALL, patched, realFolder, sh, viewOf } from "./rig.ts";

const testHere = testWith("busybox", "git");
const NUMBERS = Array.from({ length: 40 }, (_, number) => `${number}\n`).join("");

/** A layer with the folder at /testbed. All its times are equal, as in an image that is built reproducibly. */
function layerOf(folder) {
  const flags = ["--owner=0", "--group=0", "--mtime=@1700000000", "--transform=s,^\\.,testbed,S"];
  return execFileSync("tar", ["-c", ...flags, "-C", folder, "."]);
}

/** The host's git, and the libraries that it needs. */
function gitLayer() {
  const program = sh("/", "command -v git").trim();
  const libraries = sh("/", `ldd ${program}`).match(/\/\S+/g) ?? [];
  const entry = (from, path = from.slice(1)) => ({ path, mode: 0o755, contents: fs.readFileSync(from) });
  return [entry(program, "bin/git"), ...libraries.map((library) => entry(library))];
}

async function boxesOf(layers, config = {}) {
  const latest = buildImage({ layers: [busyboxLayer(), ...layers], config, compression: "none" });
  const [runtime, image] = [await openRuntime(), `oci:${writeLayout({ latest })}`];
  const [origin, box] = [await runtime.create({ image }), await runtime.create({ image })];
  await Promise.all([origin.start(), box.start()]);
  return {
    box,
    inBox: (script, options) => shell(box, script, { cwd: "/testbed", ...options }),
    patch: (folder = "/testbed", options = {}) => box.patchAgainst(origin, folder, options),
  };
}

function pathsIn(patch) {
  return [...patch.toString().matchAll(/^diff --git a\/\S+ b\/(\S+)$/gm)].map(([, path]) => path);
}

/** Calls `act` before a file is read from either box, with its path. */
function beforeReading(act) {
  const take = Side.prototype.take;
  const spy = vi.spyOn(Side.prototype, "take").mockImplementation(async function (path, entry) {
    await act(path);
    return take.call(this, path, entry);
  });
  onTestFinished(() => spy.mockRestore());
}

testHere("git apply turns the image's folder into the box's, whether that runs or has stopped", async () => {
  const plain = ["edited", "gone", "runs", "private", "to-folder", "to-link", "to-file/a/b", "deep/er/gone", "é"];
  const folder = realFolder(
    {
      ...Object.fromEntries(plain.map((name) => [name, `${name}\n`])),
      "moved/whole": NUMBERS,
      "moved/edited": NUMBERS.replaceAll("\n", "!\n"),
      binary: "\0one",
      open: "no newline",
    },
    "ln -s edited link; ln -s /etc from-link",
  );
  const { box, inBox, patch } = await boxesOf([layerOf(folder)]);
  await inBox(String.raw`
    echo more >> edited; echo more >> é; printf ' still' >> open; printf '\0two' > binary; printf '\0new' > new.bin
    rm -r gone deep to-folder to-link to-file from-link; mv moved there; echo more >> there/edited
    mkdir to-folder from-link; echo in > to-folder/in; echo mine > from-link/passwd; echo file > to-file
    ln -s /etc to-link; ln -sf nowhere link; chmod 700 runs; chmod 600 private; : > empty; echo x > set; chmod 4711 set
    for name in 'a b' ' c ' 'q"\' 'new\nline' '\377\376' 't\tb'; do echo odd > "$(printf "$name")"; done`);
  const [made, wanted] = [await patch(), tempFolder()];
  sh(wanted, "base64 -d | tar -xp", { input: await inBox("tar -c . | base64") });
  expect(patched(folder, made)).toEqual(asGitSees(viewOf(wanted)));
  const text = made.toString();
  expect(new Set(text.match(/(?<=mode )\d+/g))).toEqual(new Set(["100644", "100755", "120000"]));
  expect(text).not.toContain("private");
  expect(text.match(/(?<=^rename to ).*/gm)).toEqual(["there/edited", "there/whole"]);
  await box.stop({ graceMs: 0 });
  expect(await patch()).toEqual(made);
});

testHere("only files that were written to are read, and no edit hides behind its old size and time", async () => {
  const files = { same: "aaa\n", touched: "t\n", left: "l\n", "one/f": "1\n", "two/f": "2\n" };
  const { box, inBox, patch } = await boxesOf([layerOf(realFolder(files))]);
  const read = new Set();
  beforeReading((path) => read.add(path));
  expect(await patch()).toEqual(Buffer.alloc(0));
  expect(read.size).toBe(0);
  await inBox("echo bbb > same; touch -r left same; touch touched; mv one t; mv two one; mv t two");
  expect(pathsIn(await patch())).toEqual(["one/f", "same", "two/f"]);
  expect([...read]).toEqual(["one/f", "same", "touched", "two/f"]);
  expect(await box.files.stat("/testbed/same")).not.toHaveProperty("changedMs");
});

testHere(
  "with no git, a new path goes by the box's rules, an old one by both, and .git and special files are left out",
  async () => {
    const folder = realFolder({
      ".gitignore": "*.log\nbuild/\n*.pyc\n",
      ".git/info/exclude": "local\n",
      "sub/.gitignore": "!kept.log\n",
      "build/old": "old\n",
      "swapped/a.pyc": "in the way\n",
      piped: "a file\n",
    });
    const { inBox, patch } = await boxesOf([layerOf(folder)]);
    await inBox(`
    echo venv > .gitignore; rm -r .git swapped piped build/old; mkdir -p venv sub/.git; mkfifo fifo piped
    for name in a.log local build/new venv/lib sub/.git/HEAD sub/kept.log swapped; do echo $name > $name; done`);
    const made = await patch();
    expect(pathsIn(made)).toEqual([".gitignore", "a.log", "piped", "sub/kept.log", "swapped", "swapped/a.pyc"]);
    expect(() => patched(folder, made)).not.toThrow();
  },
);

testHere("what the image's git tracks is never left out, whatever becomes of the box's .git", async () => {
  const folder = realFolder(
    { "build/kept": "1\n", "a.log": "1\n", "main.c": "1\n", "inner/b.log": "1\n", binary: "\0one" },
    `export GIT_DEFAULT_HASH=sha256; (cd inner; ${COMMIT_ALL}; echo '*.log' > .gitignore); ${COMMIT_ALL}
    printf 'build\\n*.log\\n' > .gitignore`,
  );
  const { inBox, patch } = await boxesOf([gitLayer(), layerOf(folder)]);
  await inBox(`
    for name in build/kept build/new a.log new.log main.c inner/b.log inner/new.log binary; do echo 2 >> $name; done
    echo '*.c' >> .gitignore; git -c user.name=A -c user.email=a@example.com commit -qam work; echo junk > .git/index`);
  const made = await patch();
  expect(pathsIn(made)).toEqual([".gitignore", "a.log", "binary", "build/kept", "inner/b.log", "main.c"]);
  expect(() => patched(folder, made)).not.toThrow();
});

test.skipIf(!hasManyIds)("a file that the user cannot read is an error only if it has changed", async () => {
  const layer = [
    { path: "testbed/", uid: 1000 },
    { path: "testbed/secret", mode: 0o600, contents: "s\n" },
    { path: "testbed/closed/", mode: 0o700 },
  ];
  const { inBox, patch } = await boxesOf([DEV, layer], { User: "dev" });
  await inBox("echo new > new");
  expect(pathsIn(await patch())).toEqual(["new"]);
  const denied = (path) => ({ code: "permission_denied", message: expect.stringContaining(`/testbed/${path}`) });
  await inBox("echo more >> secret", { user: "root" });
  await expect(patch()).rejects.toMatchObject(denied("secret"));
  await inBox("touch closed/in", { user: "root" });
  await expect(patch()).rejects.toMatchObject(denied("closed"));
});

testHere("the folder may be a link in the image, new in the box, or deleted", async () => {
  const folder = realFolder({ a: "a\n", "b/c": "c\n" });
  const { inBox, patch } = await boxesOf([layerOf(folder), [{ path: "app", target: "testbed" }]]);
  await inBox("echo more >> a; mkdir /new; echo n > /new/n");
  expect(pathsIn(await patch("/app/"))).toEqual(["a"]);
  expect(pathsIn(await patch("/new"))).toEqual(["n"]);
  await expect(patch("/missing")).rejects.toMatchObject({ code: "not_found" });
  for (const wrong of ["/", "testbed"]) await expect(patch(wrong)).rejects.toMatchObject({ code: "invalid_argument" });
  await inBox("cd /; rm -r testbed");
  expect(patched(folder, await patch())).toEqual([]);
  await inBox("ln -s new testbed", { cwd: "/" });
  expect(patched(folder, await patch())).toEqual([]);
});

testHere("a box cannot make the comparison endless", async () => {
  const { inBox, patch } = await boxesOf([["testbed/"]]);
  const exceeded = (what) => ({ code: "limit_exceeded", message: expect.stringContaining(what) });
  await inBox(`mkdir -p ${"d/".repeat(257)}`);
  await expect(patch()).rejects.toMatchObject(exceeded("256 levels"));
  await inBox("echo d > .gitignore; truncate -s 3G sparse");
  await expect(patch()).rejects.toMatchObject(exceeded("of files to read"));

  await inBox("rm sparse; echo 1 > goes; echo 1 > shrinks");
  const stop = new AbortController();
  const acts = { goes: "rm goes", shrinks: ": > shrinks", swapped: "rm swapped; mkfifo swapped" };
  beforeReading((path) => (path === "abort" ? stop.abort() : acts[path] && inBox(acts[path])));
  expect(pathsIn(await patch())).toEqual([".gitignore", "shrinks"]);
  await inBox("echo 1 > swapped");
  await expect(patch()).rejects.toThrow("/testbed/swapped");
  await inBox("echo 1 > abort");
  await expect(patch("/testbed", { signal: stop.signal })).rejects.toMatchObject({ name: "AbortError" });
});
