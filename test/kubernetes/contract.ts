// A release as a site for the box contract.
import { processesWith, ROOT } from "../support/machine.ts";
import { start } from "../support/programs.ts";
import { pidOf } from "./cluster/client.js";
import { imposeQuota, sharedRelease } from "./rig.ts";

/** A Pod's root goes with it, so what a case wants kept has to be in volumes. */
function withVolumes(runtime) {
  const create = runtime.create.bind(runtime);
  const mounts = ["/tmp", "/root"].map((target) => ({ volume: target.slice(1), target }));
  runtime.create = (options) => create({ mounts, ...options });
  return runtime;
}

export function clusterTarget() {
  const openOrg = sharedRelease(() => ({ values: { gateway: { extraArgs: ["--client-lease=6s"] } } }));
  return {
    missing: {},
    async makeSite(needs) {
      const { release, ada } = await openOrg();
      return {
        open: () => ada.connect().then((runtime) => (needs.includes("keptFiles") ? withVolumes(runtime) : runtime)),
        client(code) {
          const module = `import { connect } from "holdfast"; const runtime = await connect(); ${code}`;
          return start([process.execPath, "--input-type=module", "-e", module], {
            cwd: ROOT,
            env: ada.env,
            input: null,
          });
        },
        killBox: async (info) => void process.kill(pidOf(await release.podOf(info)), "SIGKILL"),
        breakBoot: () => imposeQuota(release.namespace, { pods: "0" }),
        async killOwner({ child, done }) {
          child.kill("SIGKILL");
          await done;
        },
        bulkMib: 96,
        isRunning: async (word) => processesWith(word).length > 0,
      };
    },
  };
}
