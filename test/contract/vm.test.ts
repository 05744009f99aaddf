import { describe } from "vitest";
import { Runtime } from "../../src/index.ts";
import { endingsOfFile } from "../gateway/rig.ts";
import { tempFolder } from "../support/machine.ts";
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

const atEnd = endingsOfFile();
let sharedBox = null;

async function createSharedBox() {
  const runtime = await Runtime.open({ home: await equip(tempFolder("home", atEnd)) });
  atEnd(() => runtime.close());
  return runtime.create({ driver: "vm" });
}

describe.skipIf(!canRunMachines)("under emulation", () => {
  boxContract({
    missing: {},
    async makeSite() {
      const home = await equip();
      const site = localSite(home, inMachines);
      const watcher = await site.open();
      const anyBox = () => (sharedBox ??= createSharedBox());
      return { ...site, bulkMib: 32, crowd: 30, anyBox, isRunning: (word) => isRunning(watcher, home, word) };
    },
  });
});
