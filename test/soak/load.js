// What both parts do: one life of each kind in peace, then many at once under the kills, and then the audit.
import { auditLeaks, auditMemory } from "./audit.js";
import { startChaos } from "./chaos.js";
import { KINDS, settle } from "./kinds.js";
import { descriptorLeaks } from "./leaks.js";
import { Life } from "./life.js";
import { randomFor } from "./random.js";

// The share of the load after which memory is first measured.
const WARM_UP = 0.4;
// A part that is this broken has shown enough.
const MAX_FAILED_LIVES = 50;

export function newWorld(settings) {
  const blows = { unknownKeepers: 0, gateways: 0, isGatewayDown: false };
  // `harmed` has every box whose creation was acknowledged, with how many of its keepers were killed.
  return { ...settings, blows, harmed: new Map(), unacknowledged: new Set(), begun: 0, failed: 0 };
}

async function live(world, choose, client) {
  const name = `life-${world.begun++}`;
  const life = new Life(world, name, randomFor(world.seed, name));
  const kind = choose(life.random);
  life.client = client ?? life.client;
  try {
    await KINDS[kind](life, world).catch((error) => life.excuse(error));
    await settle(life);
    if (!life.id && !life.goesByItself) world.unacknowledged.add(name);
  } catch (error) {
    world.failed++;
    world.report.fail(error.promise ?? "a call fails only for a kill", `${name} (${kind}): ${error.message}`);
    world.unacknowledged.add(name);
  }
  await life.leave();
  world.report.count("lives", kind);
}

/** A creation that was cut off may have taken effect at any time since, and only its caller could tell. */
async function removeUnacknowledged({ clients: { spared }, unacknowledged }) {
  for (const { name } of await spared.call("runtime", "", "list")) {
    if (!unacknowledged.has(name) || !(await spared.call("get", name))) continue;
    await spared.call("box", name, "remove", { force: true });
    await spared.call("forget", name);
  }
  for (const { name, usedBy } of await spared.call("volumes", "", "list")) {
    if (unacknowledged.has(name) && usedBy.length === 0) await spared.call("volumes", "", "remove", name);
  }
}

/** `progress` goes from 0 to 1. `mix` has each kind's weight. The load lasts until every target has been killed. */
export async function soak(world, { mix, targets, spared, leaks, progress }) {
  const { report, clients } = world;
  const deck = Object.entries(mix).flatMap(([kind, weight]) => Array(weight).fill(kind));
  await Promise.all([...new Set(deck)].map((kind) => live(world, () => kind, clients.spared)));
  if (!report.isClean) return;
  const descriptor = descriptorLeaks(spared);

  const startedAt = Date.now();
  const loadUntil = async (share, mustKillAll) => {
    const chaos = startChaos(world, targets, share);
    const goesOn = () => progress(Date.now() - startedAt) < share || (mustKillAll && chaos.untouched.size > 0);
    const lane = async () => {
      while (goesOn() && world.failed < MAX_FAILED_LIVES) await live(world, (random) => random.pick(deck));
    };
    await Promise.all(Array.from({ length: world.atOnce }, lane));
    await chaos.stop();
  };
  const measure = () => Promise.all(spared.map(({ program }) => program.memory()));
  const early = world.checksMemory && (await loadUntil(WARM_UP, false).then(measure));
  await loadUntil(1, true);
  report.note(
    "load",
    `${world.begun} lives in ${Math.round((Date.now() - startedAt) / 1000)} s, ${world.atOnce} at once`,
  );

  await auditLeaks(report, { ...leaks, descriptor }, () => removeUnacknowledged(world));
  if (!early) return;
  for (const [index, late] of (await measure()).entries())
    auditMemory(report, spared[index].program.name, early[index], late);
}
