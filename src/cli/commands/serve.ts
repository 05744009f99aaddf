import { shellWord } from "../../support/text.ts";
import { loadGateway } from "../bundles/load.ts";
import { defineCommand } from "../command.ts";
import { SERVE_FLAGS } from "../gateway/serve-flags.ts";
import { printLine, standard } from "../report.ts";

export default defineCommand({
  summary: "Run a gateway: orgs, workspaces and sandboxes for a team, over REST and MCP",
  usage: "",
  flags: SERVE_FLAGS,
  operands: [0, 0],
  async run({ flags }) {
    const { adminTokenFile, gatewayConfig, serve, tellSystemdReady } = await loadGateway();
    const [config, stopping] = [gatewayConfig(flags), new AbortController()];
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, () => stopping.abort());
    standard("stderr"); // the log's reader may leave
    await serve(config, {
      signal: stopping.signal,
      onReady(url, link) {
        tellSystemdReady();
        printLine(`Listening on ${url}`);
        // The chart's notes say the rest.
        if (config.cluster) return;
        printLine(`To sign in as its admin: holdfast login ${url} < ${shellWord(adminTokenFile(config.home))}`);
        if (flags["no-supervisor"]) {
          printLine(
            `To start a supervisor: holdfast pool token > FILE; holdfast supervisor --gateway ${url} --token-file FILE`,
          );
        }
        if (link) printLine(`To open the workbench, once and within 15 minutes: ${link}`);
        else printLine("To open the workbench: sign in, and run `holdfast workbench`");
      },
    });
    return 0;
  },
});
