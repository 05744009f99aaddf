import { describe } from "vitest";
import { sh } from "../support/streams.ts";
import { canRunMachines, equip, inMachines, machinesOf } from "../vm/rig.ts";
import { boxContract } from "./contract.ts";
import { localSite } from "./local.ts";

/** The host cannot see a guest's processes, so each is asked. A machine with no box that is up may run anything. */
async function isRunning(runtime, home, word) {
  const up = (await runtime.list()).filter(({ status }) => status === "running");
  if (machinesOf(home).length > up.length) return true;
  const ask = async ({ id }) => (await (await runtime.get(id)).run(sh("cat /proc/[0-9]*/cmdline"))).stdout;
  // One that has ended meanwhile cannot be asked.
  const answers = await Promise.all(up.map((info) => ask(info).catch(() => "")));
  return answers.some((answer) => answer.split("\0").includes(word));
}

describe.skipIf(!canRunMachines)("under emulation", () => {
  boxContract({
    missing: {},
    async makeSite() {
      const home = await equip();
      const site = localSite(home, inMachines);
      const watcher = await site.open();
      return { ...site, bulkMib: 32, crowd: 30, isRunning: (word) => isRunning(watcher, home, word) };
    },
  });
});
