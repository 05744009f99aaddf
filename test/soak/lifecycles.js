// Boxes of embedded runtimes that share one home.
import * as fs from "node:fs";
import { keeperTargets } from "./chaos.js";
import { Clients } from "./clients.js";
import { cgroupLeaks, fileLeaks, mountLeaks, processLeaks } from "./leaks.js";
import { tryLimits } from "./limits.js";
import { newWorld, soak } from "./load.js";
import { startOutside } from "./outside.js";
import { kill, orElse, processes } from "./processes.js";

const MIX = {
  run: 30,
  session: 15,
  job: 12,
  detached: 10,
  throwaway: 8,
  policy: 10,
  volume: 5,
  paced: 1,
  following: 1,
};

export async function lifecycles(settings) {
  const { report, home, temporary } = settings;
  const mount = mountLeaks(temporary);
  const clients = await new Clients().start(report, settings.clients, { HOLDFAST_HOME: home });
  const [outside, longStream] = [await startOutside(report), { mebibytes: 4, bursts: 3 }];
  const world = newWorld({ ...settings, clients, outside, longStream, boxes: `${home}/boxes` });
  const { limits, parent } = await tryLimits(world);
  world.limits = limits;

  const isSupervisor = ({ parent, command }) =>
    parent === 1 && command.startsWith(process.execPath) && command.endsWith(home);
  await soak(world, {
    mix: { ...MIX, limits: limits ? 8 : 0 },
    progress: () => world.begun / settings.lives,
    targets: {
      runtimes: { gaps: 1, strike: (random) => clients.killOne(random) },
      supervisors: {
        gaps: 4,
        strike: () =>
          processes()
            .filter(isSupervisor)
            .some(({ pid }) => kill(pid)),
      },
      ...keeperTargets(world, 1),
    },
    spared: [{ program: clients.programs[0], connections: 0 }],
    leaks: {
      process: processLeaks(clients.programs),
      ...(mount && { mount }),
      file: fileLeaks(home, temporary),
      ...(limits && { cgroup: cgroupLeaks(world.harmed, parent) }),
    },
  });
  const log = orElse("", () => fs.readFileSync(`${home}/supervisor/log`, "utf8"));
  if (log) report.fail("no program fails, or logs an error", `the supervisor: ${log.slice(0, 2000)}`);
}
