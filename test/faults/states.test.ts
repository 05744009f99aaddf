// A box's state and intent, as a crash, a stall or a disk leaves them.
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { isAlive, openRuntime, tempHome } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";
import { failureOf, sh } from "../support/streams.ts";

test("a box that was up before a reboot is lost, with no exit code and its files kept", async () => {
  const home = tempHome();
  const box = await (await openRuntime(home)).create();
  await box.run(sh("echo kept > note"));
  await box.stop();
  // What the keeper's last word would have been, had the power gone.
  const header = JSON.stringify({ version: 1, generation: 1, bootId: "an earlier boot", pid: process.pid });
  fs.writeFileSync(join(home, "boxes", box.id, "state"), header);
  expect(await box.info()).toMatchObject({ status: "stopped", reason: "lost", exitCode: null, pid: null });
  expect((await box.run(["cat", "note"])).stdout).toBe("kept\n");
});

test("a box that cannot be observed is unknown, and is not removed for it", async () => {
  const home = tempHome();
  const runtime = await openRuntime(home);
  const box = await runtime.create({ autoRemove: true, detach: true });
  await box.start();
  const { pid } = await box.info();
  process.kill(pid, "SIGSTOP");
  expect(await runtime.list()).toMatchObject([{ status: "unknown", problem: expect.stringContaining("not answer") }]);
  process.kill(pid, "SIGCONT");
  expect((await box.info()).status).toBe("running");

  fs.writeFileSync(join(home, "boxes", box.id, "state"), "garbage");
  expect(await runtime.list()).toMatchObject([{ status: "unknown", problem: expect.stringContaining("damaged") }]);
  expect((await failureOf(box.remove())).code).toBe("unavailable");
  await box.remove({ force: true });
  expect(await runtime.list()).toEqual([]);
});

test.each([
  ["emptied", fs.truncateSync],
  ["deleted", fs.rmSync],
])("a running box whose state is %s can still be used and stopped", async (_, spoil) => {
  const home = tempHome();
  const box = await (await openRuntime(home)).create({ detach: true });
  await box.start();
  const { pid } = await box.info();
  spoil(join(home, "boxes", box.id, "state"));
  expect((await box.info()).status).toBe("running");
  expect((await failureOf(box.remove())).code).toBe("running");
  await box.run(sh("echo kept > note"), { check: true });
  await box.stop();
  await expect.poll(() => isAlive(pid)).toBe(false);
  expect((await box.run(["cat", "note"])).stdout).toBe("kept\n");
});

test("a removal or a stop that its client did not finish is finished by the next", async () => {
  const cli = openCli();
  for (const wanted of ["removed", "stopped"]) {
    await cli(`run -d --name ${wanted}`);
    const folder = join(cli.home, "records/local", wanted);
    const body = join(
      folder,
      fs.readdirSync(folder).find((file) => file.endsWith(".json")),
    );
    fs.writeFileSync(body, fs.readFileSync(body, "utf8").replace('"wanted":"up"', `"wanted":"${wanted}"`));
  }
  await expect.poll(() => cli.json("ls --json")).toMatchObject([{ name: "stopped", status: "stopped" }]);
  expect(fs.readdirSync(join(cli.home, "boxes"))).toHaveLength(1);
});

test("a removal ends a box whose state file went while it booted", async () => {
  const home = tempHome();
  const box = await (await openRuntime(home)).create({ detach: true });
  await box.start();
  const { pid } = await box.info();
  fs.rmSync(join(home, "boxes", box.id, "state"));
  await box.remove({ force: true });
  await expect.poll(() => isAlive(pid)).toBe(false);
});
