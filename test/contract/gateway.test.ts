import * as fs from "node:fs";
import { join } from "node:path";
import { sharedGateway } from "../gateway/rig.ts";
import { processesWith, ROOT } from "../support/machine.ts";
import { start } from "../support/programs.ts";
import { boxContract } from "./contract.ts";

const openOrg = sharedGateway();

boxContract({
  missing: {},
  async makeSite() {
    const { gateway, folder, ...org } = await openOrg();
    const [member, boxes] = [await org.join("ada"), join(folder, "boxes")];
    return {
      open: () => member.connect(),
      client(code) {
        const module = `import { connect } from "holdfast"; const runtime = await connect(); ${code}`;
        return start([process.execPath, "--input-type=module", "-e", module], {
          cwd: ROOT,
          env: member.env,
          input: null,
        });
      },
      killBox: async ({ pid }) => void process.kill(pid, "SIGKILL"),
      async breakBoot() {
        fs.rmSync(boxes, { recursive: true, force: true });
        fs.writeFileSync(boxes, "");
        return async () => {
          fs.rmSync(boxes);
          fs.mkdirSync(boxes);
        };
      },
      async killOwner({ child, done }) {
        child.kill("SIGKILL");
        await done;
        gateway.sql("update boxes set lease_expires_at = 0 where lease is not null");
      },
      isRunning: async (word) => processesWith(word).length > 0,
    };
  },
});
