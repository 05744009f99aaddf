// Moments at which the soak's kills have done harm, each brought about on purpose.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { Duplex } from "node:stream";
import { expect, test } from "vitest";
import { FileStore } from "../../src/box/file-store.ts";
import { collect } from "../../src/keeper/collect.ts";
import { RemoteBackend } from "../../src/remote/backend.ts";
import { isAlive, KEEPER, openRuntime, parentOf, ROOT, tempFolder, tempHome, writeFiles } from "../support/machine.ts";
import { start } from "../support/programs.ts";
import { bytesOf, sh } from "../support/streams.ts";

/** A program that runs `script` with a runtime, and then stays. */
function owner(home, script, env = {}) {
  const whole = `const runtime = await (await import("holdfast")).Runtime.open(); setInterval(() => {}, 1e6); ${script}`;
  return start([process.execPath, "--input-type=module", "-e", whole], {
    cwd: ROOT,
    env: { HOLDFAST_HOME: home, ...env },
  });
}

const namesIn = async (runtime) => (await runtime.list()).map(({ name }) => name).sort();

test("an autoRemove box goes once its owner is killed before the boot, and its late keeper leaves nothing", async () => {
  const [home, folder] = [tempHome(), tempFolder()];
  execFileSync("mkfifo", [`${folder}/gate`]);
  writeFiles(folder, { keeper: `#!/bin/sh\necho $$ > ${folder}/pid; cat ${folder}/gate; exec ${KEEPER} "$@"\n` });
  const script = `await runtime.create({ name: "created", autoRemove: true });
    await runtime.create({ name: "detached", autoRemove: true, detach: true });
    await runtime.create({ name: "kept" });
    await runtime.run(["true"], { name: "booting" });`;
  const program = owner(home, script, { HOLDFAST_KEEPER: `${folder}/keeper` });
  const gate = await fs.promises.open(`${folder}/gate`, "w");
  const runtime = await openRuntime(home);
  expect(await namesIn(runtime)).toEqual(["booting", "created", "detached", "kept"]);

  program.child.kill("SIGKILL");
  await program.done;
  expect(await namesIn(runtime)).toEqual(["detached", "kept"]);
  await gate.close();
  await expect.poll(() => isAlive(Number(fs.readFileSync(`${folder}/pid`, "utf8")))).toBe(false);
  expect(fs.readdirSync(join(home, "boxes"))).toEqual([]);
});

test("an exit that was told stays known when the outer half is killed before it has recorded the end", async () => {
  const runtime = await openRuntime();
  const box = await runtime.create({ cmd: sh("printf 12345; exit 7"), detach: true });
  const main = await box.attach();
  const outer = parentOf((await box.info()).pid);
  process.kill(outer, "SIGSTOP");
  await box.start();
  expect((await main.wait()).exitCode).toBe(7);
  process.kill(outer, "SIGKILL");
  await expect.poll(() => isAlive(outer)).toBe(false);

  expect(await box.info()).toMatchObject({ status: "stopped", reason: "exited", exitCode: 7 });
  const logs = await box.logs();
  expect([(await bytesOf(logs.stdout)).length, logs.dropped.stdout]).toEqual([0, 5]);
  expect(await collect(await box.logs(), {})).toMatchObject({ exitCode: 7, stdout: "", truncated: true });
});

test("output that a killed keeper had yet to take from an ended command is a gap", async () => {
  const [home, total] = [tempHome(), 2 ** 20 + 1000];
  const runtime = await openRuntime(home);
  const box = await runtime.create({ name: "job", cmd: ["head", "-c", String(total), "/dev/zero"], detach: true });
  const reader = owner(home, 'await (await runtime.get("job", { detach: true })).attach(); console.log("attached")');
  await reader.stdout.until("attached");
  reader.child.kill("SIGSTOP");
  const { pid } = await box.info();
  await box.start();
  await expect.poll(async () => (await box.info()).status).toBe("stopped");
  const outer = parentOf(pid);
  process.kill(pid, "SIGKILL");
  await expect.poll(() => isAlive(outer)).toBe(false);

  const logs = await box.logs();
  expect((await bytesOf(logs.stdout)).length + logs.dropped.stdout).toBe(total);
});

test("of removals that run at once, none says that it is done while the folder is there", async () => {
  const folder = tempFolder("box");
  for (let index = 0; index < 1000; index++) fs.mkdirSync(`${folder}/${index}/a/b`, { recursive: true });
  const script = `for each in 1 2 3 4; do ("$0" destroy "$1" && test ! -e "$1" && echo gone) & done; wait`;
  expect((await start(["sh", "-c", script, KEEPER, folder]).done).stdout).toBe("gone\n".repeat(4));
});

test("files are not asked of a keeper whose stop a gateway has answered, though its own word is late", async () => {
  const tunnels = [];
  const gateway = {
    call: async () => ({ pid: null, generation: 1 }),
    async tunnel({ generation = "helper" }) {
      tunnels.push(generation);
      return new Duplex({ read() {}, write: (_bytes, _encoding, done) => done() });
    },
  };
  const [backend, box] = [new RemoteBackend(gateway, () => {}), { id: "0123456789ab", name: "late" }];
  await backend.route(box, 1).connect();
  await backend.leaseFiles(box);
  expect(tunnels).toEqual([1]);
  await backend.stop(box, 0);
  await backend.leaseFiles(box);
  expect(tunnels).toEqual([1, "helper"]);
});

test("a list clears away the drafts and half-deleted records of killed writers, and nothing else", async () => {
  const home = tempHome();
  const [runtime, records] = [await openRuntime(home), join(home, "records/local")];
  await runtime.create({ name: "beheaded" });
  const [head, body] = fs.readdirSync(`${records}/beheaded`).sort();
  fs.rmSync(`${records}/beheaded/${head}`);
  const doomed = fs.readFileSync(`${records}/beheaded/${body}`, "utf8").replace('"created",', '"removed",');
  writeFiles(records, { ".new-old/a.json": "", ".new-young/a.json": "", "doomed/a.json": doomed, "doomed/b.json": "" });
  fs.mkdirSync(`${records}/emptied`);
  fs.utimesSync(`${records}/.new-old`, 0, 0);
  fs.utimesSync(`${records}/.new-young`, Date.now(), Date.now() / 1000 + 3600);
  expect(await runtime.list()).toEqual([]);
  expect(fs.readdirSync(records)).toEqual([".new-young", "beheaded"]);
});

test("a writer whose draft was taken for a leftover begins again", async () => {
  const [root, home] = [tempFolder(), tempHome()];
  await (await openRuntime(home)).create({ name: "slow" });
  const { record } = await new FileStore(join(home, "records")).get("local", "slow");
  const store = new FileStore(root);
  const creating = store.create(record);
  const [draft] = fs.readdirSync(`${root}/local`);
  fs.utimesSync(`${root}/local/${draft}`, 0, 0);
  void store.page("local", null);
  expect(fs.readdirSync(`${root}/local`)).toEqual([]);
  const { revision } = await creating;
  expect(await new FileStore(root).get("local", "slow")).toMatchObject({ revision, record });
});
