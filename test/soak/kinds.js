// The kinds of life that a box is put through. A kill may cut any of them short, and `settle` then takes over.
import { Broken } from "./report.js";

const [KIB, MIB] = [2 ** 10, 2 ** 20];
const PROMPTLY = { graceMs: 100 };

/** A runtime's own: it is to go whatever becomes of that, with nobody removing it. */
async function run(life) {
  const task = life.task(20 * KIB);
  life.goesByItself = true;
  life.checkResult(task, await life.call("runtime", "run", task.cmd, { name: life.name }));
}

async function session(life, _world, options = {}) {
  await life.create({ detach: life.random.oneIn(3), ...options });
  if (life.random.oneIn(3)) await life.write();
  await life.call("box", "start");
  await life.run();
  await life.write();
  if (life.random.oneIn(4)) for (const method of ["pause", "resume"]) await life.call("box", method);
  if (life.random.oneIn(4)) await life.call("box", "restart", PROMPTLY);
  await life.run();
  if (life.random.oneIn(2)) await life.call("box", "stop", PROMPTLY);
}

function limits(life, world) {
  return session(life, world, { limits: world.limits });
}

async function job(life) {
  const task = life.task(200 * KIB);
  await life.create({ cmd: task.cmd });
  await life.call("watch", "attach");
  await life.call("box", "start");
  life.ending = { task, wasTold: await life.read(task, { isPaced: true }) };
}

async function detached(life, _world, task = life.task(20 * KIB, 2)) {
  await life.create({ cmd: task.cmd, detach: true });
  await life.call("box", "start");
  life.ending = { task };
}

async function throwaway(life) {
  const task = life.task(KIB, 2);
  await life.create({ cmd: task.cmd, detach: true, autoRemove: true });
  life.mayBeGone = true;
  await life.call("watch", "attach");
  await life.call("box", "start");
  life.goesByItself = true;
  await life.read(task, { isPaced: true });
}

async function policy(life, { outside }) {
  await life.create({ detach: life.random.oneIn(2), allow: [outside.allowed] });
  await outside.visit(life);
}

async function volume(life) {
  life.hasVolume = true;
  await life.create({ mounts: [{ volume: life.name, target: "/data" }] });
  if (life.random.oneIn(2)) await life.run();
  await life.write("/data");
}

async function paced(life, { longStream }) {
  const task = life.task(longStream.mebibytes * MIB, longStream.bursts);
  await life.create({ detach: true });
  await life.call("watch", "exec", task.cmd);
  await life.read(task, { isPaced: true, isSlow: true });
}

async function following(life, world) {
  const task = life.task(world.longStream.mebibytes * MIB, world.longStream.bursts);
  await detached(life, world, task);
  await life.insist(async () => {
    await life.call("watch", "logs", { follow: true });
    life.ending.wasTold = await life.read(task, { isPaced: false, isSlow: true });
  });
}

export const KINDS = { run, session, limits, job, detached, throwaway, policy, volume, paced, following };

/** Checks all that was acknowledged from another runtime, and removes the box. */
export async function settle(life) {
  // A list sweeps away what others have left, and must take nothing that is still in use.
  if (life.random.oneIn(10)) await life.call("runtime", "list").catch((error) => life.excuse(error));
  if (life.goesByItself) return;
  await life.insist(async (isThere) => {
    if (!life.id || life.mayBeGone) return;
    if (!isThere) throw new Broken("every acknowledged box is present", "it has gone");
    if (life.ending) return life.checkEnding();
    // Its owner may be killed at any moment, and would take the box along in the middle of a read.
    await life.call("box", "stop", PROMPTLY);
    await life.checkWrites();
  });
  await life.insist((isThere) => isThere && life.call("box", "remove", { force: true }));
  await life.insist(async (isThere) => {
    if (isThere && life.id) throw new Broken("a removed box stays removed", "it is back");
    if (life.id && life.hasVolume && (await life.call("volumes", "get", life.name)))
      await life.call("volumes", "remove", life.name);
  });
}
