// Kills things at random moments, each kind in a loop of its own.
import { setTimeout } from "node:timers/promises";
import { keepersIn, kill } from "./processes.js";
import { randomFor } from "./random.js";

const LOOK_AGAIN_MS = 50;

/** A target: how many of the mean gaps lie between its kills, and what kills one and says whether it found any. */
export function keeperTargets(world, gaps) {
  const targetOf = (half) => ({
    gaps,
    strike(random) {
      const keepers = keepersIn(world.boxes).filter((keeper) => keeper.half === half);
      if (keepers.length === 0) return false;
      const { id, pid } = random.pick(keepers);
      if (world.harmed.has(id)) world.harmed.set(id, world.harmed.get(id) + 1);
      else world.blows.unknownKeepers++;
      return kill(pid);
    },
  });
  return { "inner keepers": targetOf("inner"), "outer keepers": targetOf("outer") };
}

export function startChaos({ seed, killEveryMs, report }, targets, stage) {
  const [ending, untouched] = [new AbortController(), new Set(Object.keys(targets))];
  const waits = (ms) => setTimeout(ms, true, { signal: ending.signal }).catch(() => false);
  const loops = Object.entries(targets).map(async ([name, { gaps, strike }]) => {
    const random = randomFor(seed, `${stage} ${name}`);
    while (await waits(random.below(2 * gaps * killEveryMs))) {
      while (!(await strike(random))) if (!(await waits(LOOK_AGAIN_MS))) return;
      untouched.delete(name);
      report.count("killed", name);
    }
  });
  return {
    untouched,
    /** Resolves when all that was killed is up again. */
    stop() {
      ending.abort();
      return Promise.all(loops);
    },
  };
}
