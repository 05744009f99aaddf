// Files, through the real SDK. As an ordinary user, whose sandboxes have one id, this runs too.
import { randomBytes } from "node:crypto";
import { gzipSync } from "node:zlib";
import { Sandbox } from "e2b";
import { expect, onTestFinished, test } from "vitest";
import { isRoot } from "../support/machine.ts";
import { ask, call, headersFor, printed, sharedSandboxes, thrown } from "./rig.ts";

const openSandbox = sharedSandboxes();
const FORM = { "content-type": "multipart/form-data; boundary=B" };
const part = (disposition, content) => `--B\r\nContent-Disposition: form-data; ${disposition}\r\n\r\n${content}\r\n`;

function post(sandbox, query, body, headers = {}) {
  return ask(`/files${query}`, { method: "POST", headers: { ...headersFor(sandbox), ...headers }, body });
}

test("every form of upload and of download carries the same bytes", async () => {
  const { files } = await openSandbox();
  const bytes = randomBytes(700_000);
  const forms = {
    blob: () => new Blob([bytes]),
    buffer: () => new Uint8Array(bytes).buffer,
    stream: () => new Blob([bytes]).stream(),
  };
  for (const [name, data] of Object.entries(forms)) {
    for (const options of [{}, { useOctetStream: true }, { useOctetStream: false }, { gzip: true }]) {
      await files.write(`a/${name}`, "longer ".repeat(120_000));
      expect(await files.write(`a/${name}`, data(), options)).toEqual({
        name,
        path: `/home/user/a/${name}`,
        type: "file",
      });
      expect(bytes.equals(await files.read(`a/${name}`, { format: "bytes" }))).toBe(true);
    }
  }
  for (const format of ["blob", "stream"]) {
    const content = await files.read("a/blob", { format, gzip: true });
    expect(bytes.equals(Buffer.from(await new Response(content).arrayBuffer()))).toBe(true);
  }
  await files.write("empty", "");
  expect([await files.read("empty"), await files.read("empty", { format: "bytes" })]).toEqual(["", new Uint8Array()]);
  expect(await files.read("/proc/sys/kernel/hostname")).toBe("holdfast\n");
});

test("a batch keeps each file's whole path, whatever is in it", async () => {
  const { files } = await openSandbox();
  const odd = ['q"uote', "é ü/日本", "semi;colon=x", "back\\slash", "per%cent+&?#", "new\nline", " space "];
  const paths = [...odd, ...Array.from({ length: 200 }, (_, at) => `many/${at % 3}/${at}`)].map(
    (name) => `/tmp/${name}`,
  );
  for (const useOctetStream of [false, true]) {
    const batch = paths
      .slice(0, useOctetStream ? 20 : undefined)
      .map((path) => ({ path, data: path + useOctetStream }));
    expect((await files.writeFiles(batch, { useOctetStream })).map(({ path }) => path)).toEqual(
      batch.map(({ path }) => path),
    );
    for (const { path, data } of [...batch.slice(0, odd.length), batch.at(-1)])
      expect(await files.read(path)).toBe(data);
  }
  expect(await files.write([])).toEqual([]);
});

test("what is made is the user's, wherever it is", async () => {
  const { sandbox, files } = await openSandbox();
  await files.write("/fresh/deep/file", "x");
  expect([await files.makeDir("/made/deep"), await files.makeDir("/made/deep")]).toEqual([true, false]);
  await files.rename("/fresh/deep/file", "/moved/file");
  expect(
    await printed(sandbox, "stat -c '%U:%G %a' /fresh /fresh/deep /made /made/deep /moved /moved/file | uniq"),
  ).toBe("user:user 755\nuser:user 644");
  await thrown("AuthenticationError", files.read("a", { user: "eve" }));
  await thrown("AuthenticationError", files.list(".", { user: "eve" }));
  if (!isRoot) {
    for (const work of [() => files.write("a", "", { user: "root" }), () => printed(sandbox, "id", { user: "root" })])
      expect(await thrown("SandboxError", work())).toContain("no such user id");
    return;
  }
  expect(await files.write("secret", "x", { user: "root" })).toMatchObject({ path: "/root/secret" });
  expect(await files.getInfo("/root/secret")).toMatchObject({ owner: "root", group: "root" });
});

test("files are described, listed, moved and removed, with the errors that the SDK knows", async () => {
  const { sandbox, files } = await openSandbox();
  await printed(
    sandbox,
    "mkdir -p t/b/c t/a; echo hello > t/b/f; touch -d @1700000000 t/b/f; cd t; ln -s b/f link; ln -s b folder; ln -s none broken; mkfifo pipe",
  );
  expect(await files.getInfo("t/b/f")).toEqual({
    ...{ name: "f", path: "/home/user/t/b/f", type: "file", size: 6, mode: 0o644, permissions: "-rw-r--r--" },
    ...{ owner: "user", group: "user", modifiedTime: new Date(1_700_000_000_000) },
  });
  expect(await files.getInfo("~/t/link")).toMatchObject({ type: "file", symlinkTarget: "/home/user/t/b/f" });
  expect(await files.getInfo("t/broken")).toMatchObject({ type: "symlink", symlinkTarget: "/home/user/t/none" });
  const names = async (...given) => (await files.list(...given)).map(({ path, type }) => `${path.slice(13)} ${type}`);
  expect(await names("t")).toEqual(["a dir", "b dir", "broken symlink", "folder dir", "link file"]);
  expect((await names("t", { depth: 9 })).slice(0, 5)).toEqual([
    "a dir",
    "b dir",
    "b/c dir",
    "b/f file",
    "broken symlink",
  ]);
  expect(await names("t/folder")).toEqual(["folder/c dir", "folder/f file"]);

  expect(await files.rename("t/b", "t/moved")).toMatchObject({ path: "/home/user/t/moved", permissions: "drwxr-xr-x" });
  // That is between two filesystems.
  await files.rename("t/moved", "/dev/shm/moved");
  expect(
    await Promise.all(["t/moved", "/dev/shm/moved/f", "/dev/shm/moved/f/g"].map((path) => files.exists(path))),
  ).toEqual([false, true, false]);
  await files.write("file", "");
  for (const work of [
    files.read,
    files.getInfo,
    files.list,
    (path) => files.rename(path, "x"),
    (path) => files.watchDir(path, () => {}),
  ])
    expect(await thrown("FileNotFoundError", work.call(files, "none"))).toContain('"/home/user/none"');
  const wrong = [
    () => files.read("t"),
    () => files.write("t", ""),
    () => files.write("file/under", ""),
    () => files.list("file"),
    () => files.makeDir("file"),
    () => files.watchDir("file", () => {}),
    () => files.remove(""),
    () => files.read("nul\0"),
    () => files.getInfo("x".repeat(300)),
  ];
  for (const work of wrong) await thrown("InvalidArgumentError", work());
  await thrown("NotEnoughSpaceError", files.write("/dev/full", "x"));
  await files.remove("t");
  await files.remove("t");
  expect((await files.list(".")).map(({ name }) => name)).toEqual(["file"]);
});

test("metadata is kept with a file, and each upload replaces all of it", async () => {
  const { sandbox, files } = await openSandbox();
  const metadata = { author: "ada", empty: "" };
  expect((await files.write("m/a", "1", { metadata: { Author: "ada", empty: "" } })).metadata).toEqual(metadata);
  await printed(sandbox, `python3 -c 'import os; os.setxattr("m/a", "user.other", b"kept")'`);
  expect([(await files.list("m"))[0].metadata, (await files.rename("m/a", "m/b")).metadata]).toEqual([
    metadata,
    metadata,
  ]);
  const [fork] = await sandbox.fork();
  expect((await fork.files.getInfo("m/b")).metadata).toEqual(metadata);

  await files.write("m/b", "2", { metadata: { next: "1" }, gzip: true });
  expect((await files.getInfo("m/b")).metadata).toEqual({ next: "1" });
  await thrown("InvalidArgumentError", files.write("m/b", "3", { metadata: { long: "x".repeat(4096) } }));
  expect(await files.read("m/b")).toBe("2");
  await files.write("m/b", "3");
  expect(await printed(sandbox, `python3 -c 'import os; print(*os.listxattr("m/b"))'`)).toBe("user.other");
});

test("a signed URL is good for its one file, operation, user and time, and finds its own sandbox", async () => {
  const { sandbox, files } = await openSandbox();
  await (await Sandbox.create()).files.write("é'.txt", "another's");
  const form = new FormData();
  form.append("file", new Blob(["<b>mine"]), "ignored");
  const up = await sandbox.uploadUrl("é'.txt", { useSignatureExpiration: 600, user: "user" });
  expect(await (await fetch(up, { method: "POST", body: form })).json()).toMatchObject([{ path: "/home/user/é'.txt" }]);
  const down = await sandbox.downloadUrl("é'.txt");
  expect(await ask(down)).toMatchObject({
    text: "<b>mine",
    headers: {
      "content-disposition": "attachment; filename*=UTF-8''%C3%A9%27.txt",
      "x-content-type-options": "nosniff",
    },
  });
  await fetch(await sandbox.uploadUrl(), { method: "POST", body: form });
  expect(await files.read("ignored")).toBe("<b>mine");

  const lasting = await sandbox.downloadUrl("é'.txt", { useSignatureExpiration: 600 });
  const forged = [
    up,
    down.replace(".txt", ".log"),
    `${down}&username=root`,
    down.replace(/&signature=.*/, ""),
    lasting.replace(/&signature_expiration=.*/, ""),
    `${lasting}0`,
  ];
  expect((await ask(lasting)).status).toBe(200);
  for (const url of forged) expect((await ask(url)).status, url).toBe(401);
  expect((await ask(down, { method: "POST", body: "x" })).status).toBe(401);
  expect((await ask(await sandbox.downloadUrl("é'.txt", { useSignatureExpiration: -10 }))).json).toEqual({
    code: 401,
    message: "signature is already expired",
  });
  await expect.poll(async () => (await ask(up)).status, { interval: 0 }).toBe(429);
  expect((await ask(down)).status).toBe(200);
});

test("an upload that is malformed or cut short is refused, and one that cannot be read at all changes nothing", async () => {
  const { sandbox, files } = await openSandbox();
  const whole = `${part('name="other"', "x")}${part('name="file"', "kept")}--B--\r\n`;
  expect((await post(sandbox, "?path=a", whole, FORM)).json).toMatchObject([{ name: "a" }]);
  const refused = [
    ["", whole, FORM],
    ["", "raw", {}],
    ["?path=a", "--B--\r\n", FORM],
    ["?path=a", "no form", FORM],
    ["?path=a", whole, { "content-type": "multipart/form-data" }],
    ["?path=a", "not gzip", { "content-encoding": "gzip" }],
    ["?path=a", "x", { "content-encoding": "br" }],
    ["?path=b", part('name="file"', "never ends"), FORM],
    ["?path=b", gzipSync(randomBytes(9999)).subarray(0, 5000), { "content-encoding": "gzip" }],
  ];
  for (const [query, body, headers] of refused) {
    const { status, json } = await post(sandbox, query, body, headers);
    expect([status, json.code], json.message).toEqual([400, 400]);
  }
  expect(await files.read("a")).toBe("kept");
});

async function watching(files, path, options) {
  const events = [];
  const handle = await files.watchDir(path, (event) => void events.push(event), { timeoutMs: 0, ...options });
  onTestFinished(() => handle.stop());
  const lines = () => events.map(({ type, name }) => `${type} ${name}`);
  return { events, handle, lines, until: (line) => expect.poll(lines).toContain(line) };
}

test("a watch tells of each kind of change, and a recursive one follows new and moved folders", async () => {
  const { sandbox, files } = await openSandbox();
  await files.makeDir("w/old");
  const flat = await watching(files, "w", { includeEntry: true, allowNetworkMounts: true });
  const deep = await watching(files, "w", { recursive: true });
  await printed(sandbox, "cd w; : > old/f; echo 1 > a; chmod 600 a; mv a b; rm b; echo 22 > last");
  await flat.until("write last");
  const usual = ["create a", "write a", "chmod a", "rename a", "create b", "remove b", "create last", "write last"];
  expect(flat.lines()).toEqual(usual);
  expect(flat.events.at(-1).entry).toMatchObject({ path: "/home/user/w/last", size: 3 });
  await deep.until("write last");
  expect(deep.lines()).toEqual(["create old/f", ...usual]);

  await printed(sandbox, "cd w; mkdir -p x/y/z; : > x/y/z/f");
  await deep.until("create x/y/z/f");
  await printed(sandbox, "cd w; mv x moved; mv old ..; : > ../old/outside");
  await deep.until("rename old");
  await files.write("w/moved/y/g", "1");
  await deep.until("write moved/y/g");
  const later = deep.lines().slice(usual.length + 1);
  // An upload truncates and then writes, and inotify makes one event of the two only if the first is still unread.
  const isNews = (line, at) => !line.startsWith("chmod") && !(line.startsWith("write") && line === later[at - 1]);
  expect(later.filter(isNews)).toEqual([
    ...["create x", "create x/y", "create x/y/z", "create x/y/z/f", "rename x", "create moved", "rename old"],
    ...["create moved/y/g", "write moved/y/g"],
  ]);

  const timedOut = await new Promise((onExit) => {
    files.watchDir("w", () => {}, { timeoutMs: 1000, onExit }).catch(onExit);
  });
  expect(timedOut.name).toBe("TimeoutError");
  await Promise.all([flat.handle.stop(), deep.handle.stop()]);
  const others = "for each in /proc/[0-9]*; do [ $each = /proc/1 -o $each = /proc/$$ ] || echo $each; done";
  await expect.poll(() => printed(sandbox, others)).toBe("");
});

test("a tree that is deep, or has a huge name for its owner, costs the gateway no more than any other", async () => {
  const { sandbox, files } = await openSandbox();
  const dig = `import os\nfor _ in range(30): os.mkdir("d" * 200); os.chdir("d" * 200)`;
  await printed(sandbox, `mkdir top; cd top; python3 -c '${dig}'`);
  const deep = await watching(files, "top", { recursive: true });
  await files.write(`top/${"d".repeat(200)}/a`, "1");
  await deep.until(`write ${"d".repeat(200)}/a`);
  await files.write("/etc/passwd", `${"n".repeat(1_000_000)}:x:1000:1000::/:/bin/sh\n`);
  expect((await files.list("top", { depth: 3 })).map(({ owner }) => owner.length)).toEqual([256, 256, 256, 256]);
});

test("a listing that is too long is refused, and a shallower one is not", async () => {
  const { sandbox, files } = await openSandbox();
  const deep = `/tmp${`/${"d".repeat(250)}`.repeat(15)}`;
  const copy = `import os\nfor i in range(9000): os.link("a", f"b/{i}"); os.link("c", f"/tmp/d/{i}", follow_symlinks=False)`;
  await printed(sandbox, `mkdir -p ${deep}/b /tmp/d; cd ${deep}; : > a; ln -s ${deep} c; python3 -c '${copy}'`);
  expect(await files.list(deep)).toHaveLength(3);
  for (const path of [deep, "/tmp/d"])
    expect(await thrown("InvalidArgumentError", files.list(path, { depth: 2 }))).toContain("at most 32 MiB");
});

test("a watcher gathers changes for a client that asks for them, as Python's does", async () => {
  const { sandbox } = await openSandbox();
  const filesystem = (method, message, on = sandbox) => call(on, `filesystem.Filesystem/${method}`, message);
  expect((await filesystem("CreateWatcher", { path: "none" })).json.code).toBe("not_found");
  const { json: watcher } = await filesystem("CreateWatcher", { path: "/tmp", recursive: true, includeEntry: true });
  await printed(sandbox, "mkdir /tmp/a; : > /tmp/a/b");
  const events = [];
  await expect
    .poll(async () => events.push(...(await filesystem("GetWatcherEvents", watcher)).json.events))
    .toBeGreaterThan(1);
  expect(events).toMatchObject([
    { name: "a", type: "EVENT_TYPE_CREATE", entry: { type: "FILE_TYPE_DIRECTORY" } },
    { name: "a/b", entry: { size: "0" } },
  ]);
  expect((await filesystem("GetWatcherEvents", watcher)).json).toEqual({ events: [] });
  expect((await filesystem("GetWatcherEvents", watcher, await Sandbox.create())).status).toBe(404);
  expect((await filesystem("RemoveWatcher", watcher)).json).toEqual({});
  expect((await filesystem("GetWatcherEvents", watcher)).json.code).toBe("not_found");
});
