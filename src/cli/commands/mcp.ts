import { invalid } from "../../support/failures.ts";
import { BOX_FLAGS, type BoxFlags } from "../box-flags.ts";
import { withRuntime } from "../boxes.ts";
import { loadTools } from "../bundles/load.ts";
import { defineCommand, parse } from "../command.ts";
import { chosenGateway, LOCAL, withClient } from "../gateway/choose.ts";
import { LIMIT_FLAGS } from "../limit-flags.ts";
import { NETWORK_FLAGS } from "../network-flags.ts";
import { newBox } from "../new-box.ts";

const { image, driver, accel, env, workdir, user, here, hide, github, volume, label } = BOX_FLAGS;
const { publish: _publish, ...REACH_FLAGS } = NETWORK_FLAGS;
const MCP_FLAGS = {
  image,
  driver,
  accel,
  env,
  "env-file": BOX_FLAGS["env-file"],
  workdir,
  user,
  here,
  hide,
  github,
  volume,
  label,
  ...LIMIT_FLAGS,
  ...REACH_FLAGS,
  keep: { help: "Leave its boxes when it ends, for its next run with the same flags" },
} as const;

export default defineCommand({
  summary: "Give an agent tools for sandboxes, by MCP on stdin and stdout. The flags are for local boxes",
  usage: "",
  flags: MCP_FLAGS,
  operands: [0, 0],
  async run({ flags: { keep, ...flags } }) {
    const { localTools, remoteTools, serveOnStdio } = await loadTools();
    const leaving = new AbortController();
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, () => leaving.abort());
    if (chosenGateway()) {
      // Passed over in silence, one would promise a limit that is not there.
      if (keep || Object.values(flags).flat().some(Boolean)) {
        throw invalid(
          `On a gateway, the org's settings and your role take the place of flags. Or set HOLDFAST_URL=${LOCAL}.`,
        );
      }
      await withClient((client) => serveOnStdio(remoteTools(client), leaving.signal));
      return 0;
    }
    const unset = parse("mcp", [], BOX_FLAGS, 0).flags as unknown as BoxFlags;
    const { options } = await newBox({ ...unset, ...flags, "no-project-config": true }, []);
    const grant = JSON.stringify([flags, options.mounts, process.cwd(), keep || process.pid]);
    await withRuntime(async (runtime) => {
      const offer = localTools(runtime, { ...options, detach: keep }, grant);
      await serveOnStdio(offer, leaving.signal);
      if (!keep) await offer.removeAll();
    });
    return 0;
  },
});
