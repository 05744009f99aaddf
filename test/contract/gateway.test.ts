import { sharedGateway } from "../gateway/rig.ts";
import { ROOT } from "../support/machine.ts";
import { start } from "../support/programs.ts";
import { boxContract } from "./contract.ts";
import { boxesIn } from "./local.ts";

const openOrg = sharedGateway();

boxContract({
  missing: {},
  async makeSite() {
    const { gateway, folder, ...org } = await openOrg();
    const member = await org.join("ada");
    return {
      ...boxesIn(folder),
      open: () => member.connect(),
      client(code) {
        const module = `import { connect } from "holdfast"; const runtime = await connect(); ${code}`;
        return start([process.execPath, "--input-type=module", "-e", module], {
          cwd: ROOT,
          env: member.env,
          input: null,
        });
      },
      async killOwner({ child, done }) {
        child.kill("SIGKILL");
        await done;
        gateway.sql("update boxes set lease_expires_at = 0 where lease is not null");
      },
    };
  },
});
