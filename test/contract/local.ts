// A home on this machine, as a site for the contract.
import * as fs from "node:fs";
import { join } from "node:path";
import { openRuntime, processesWith, ROOT } from "../support/machine.ts";
import { start } from "../support/programs.ts";
import type { Site } from "./target.ts";

/** What a site does behind the back of a runtime whose boxes are on this machine. */
export function boxesIn(home) {
  const boxes = join(home, "boxes");
  return {
    killBox: async ({ pid }) => void process.kill(pid, "SIGKILL"),
    async breakBoot() {
      fs.rmSync(boxes, { recursive: true, force: true });
      fs.writeFileSync(boxes, "");
      return async () => {
        fs.rmSync(boxes);
        fs.mkdirSync(boxes);
      };
    },
    isRunning: async (word) => processesWith(word).length > 0,
  };
}

/** `adapt` is given each runtime, in this process and as text in others. */
export function localSite(home, adapt = (runtime) => runtime): Site {
  return {
    ...boxesIn(home),
    open: async () => adapt(await openRuntime(home)),
    client(code) {
      const module = `import { Runtime } from "holdfast"; const runtime = (${adapt})(await Runtime.open()); ${code}`;
      const options = { cwd: ROOT, env: { HOLDFAST_HOME: home }, input: null };
      return start([process.execPath, "--input-type=module", "-e", module], options);
    },
    async killOwner({ child, done }) {
      child.kill("SIGKILL");
      await done;
    },
  };
}
