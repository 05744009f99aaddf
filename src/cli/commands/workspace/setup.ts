import type { Output } from "../../../api/operations/all.ts";
import { Runtime } from "../../../box/runtime.ts";
import { RemoteBackend } from "../../../remote/backend.ts";
import type { GatewayClient } from "../../../remote/client.ts";
import { sleep } from "../../../support/async.ts";
import { invalid } from "../../../support/failures.ts";
import { printable } from "../../../support/text.ts";
import { findBox } from "../../boxes.ts";
import { reportDenials } from "../../denials.ts";
import { gatewayCommand, JSON_FLAG } from "../../gateway/commands.ts";
import { notice, print, printJson, warn } from "../../report.ts";
import { readScript } from "./flags.ts";
import { describeSetup } from "./show.ts";

const POLL_MS = 250;
// Enough to find the place again in a log whose middle has been cut out.
const OVERLAP_CHARACTERS = 256;

/** What `log` has after the end of `shown`. */
function newPart(shown: string, log: string): string {
  if (log.startsWith(shown)) return log.slice(shown.length);
  const end = shown.slice(-OVERLAP_CHARACTERS);
  // A restarted gateway reads the log anew, and may not have got as far yet.
  return shown.startsWith(log) ? "" : log.includes(end) ? log.slice(log.lastIndexOf(end) + end.length) : log;
}

async function follow(
  client: GatewayClient,
  workspace: string,
  show: (text: string) => void,
): Promise<Output<"workspaces.setupLog">> {
  for (let shown = ""; ; await sleep(POLL_MS)) {
    const setup = await client.call("workspaces.setupLog", { workspace });
    // Until it begins, the log is the last run's.
    const more = setup.state === "pending" ? "" : newPart(shown, setup.log);
    if (more) {
      show(more);
      shown = setup.log;
    }
    if (setup.state !== "running") return setup;
  }
}

export default gatewayCommand({
  summary: "Run a workspace's setup script again, and follow it. The status is 1 if it fails",
  usage: "NAME",
  flags: {
    script: { value: "FILE", help: "Make this its script first" },
    timeout: { value: "DURATION", help: "How long the script may take, from now on" },
    log: { help: "Run nothing: show the last run, or follow the one that is under way" },
    detach: { short: "d", help: "Do not follow it" },
    ...JSON_FLAG,
  },
  operands: [1, 1],
  async run(client, { flags, operands: [workspace = ""] }) {
    const change = { workspace, setup_script: readScript(flags.script), setup_timeout: flags.timeout };
    const isChanged = (flags.script ?? flags.timeout) !== undefined;
    if (flags.log && isChanged)
      throw invalid("--log changes nothing. To change the script alone, use `workspace update`.");
    if (!flags.log) {
      const { setup: before } = await client.call("workspaces.get", { workspace });
      const after = isChanged ? (await client.call("workspaces.update", change)).setup : before;
      // A workspace's first script runs as soon as it is set.
      if (before || !after) await client.call("workspaces.setup", { workspace });
    }
    const show = (text: string) =>
      flags.json ||
      print(
        text
          .split(/\r?\n|\r/)
          .map(printable)
          .join("\n"),
      );
    const setup = flags.detach
      ? await client.call("workspaces.setupLog", { workspace })
      : await follow(client, workspace, show);
    if (flags.json) printJson(setup);
    else
      notice(
        printable(`setup ${describeSetup(setup)}${setup.state === "pending" ? ". It runs at the next start" : ""}`),
      );
    if (setup.state !== "failed") return 0;
    const runtime = Runtime.over(new RemoteBackend(client, warn));
    await reportDenials(await findBox(runtime, workspace), { since: new Date(0) }).finally(() => runtime.close());
    return 1;
  },
});
