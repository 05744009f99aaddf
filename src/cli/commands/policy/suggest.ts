import type { NetworkEvent } from "../../../api/network.ts";
import { loadPolicyTools } from "../../../box/bundles/load.ts";
import { printable } from "../../../support/text.ts";
import { withBox } from "../../boxes.ts";
import { defineCommand } from "../../command.ts";
import { notice, printJson, printLine } from "../../report.ts";

export default defineCommand({
  summary: "Print the smallest policy that allows what a box has tried",
  usage: "BOX",
  flags: { json: { help: "Print it as JSON" } },
  operands: [1, 1],
  run: ({ flags, operands: [name] }) =>
    withBox(name, async (box) => {
      const { suggestPolicy, toYaml } = await loadPolicyTools();
      const events: NetworkEvent[] = [];
      for await (const event of box.events({ follow: false })) events.push(event);
      const { document, notes } = suggestPolicy(events);
      // With the box's own paths and user, it can be set while the box runs.
      const { filesystem_policy, landlock, process } = (await box.info()).network?.policy ?? {};
      const whole = {
        version: document.version,
        filesystem_policy,
        landlock,
        process,
        network_policies: document.network_policies,
      };
      if (flags.json) printJson(whole);
      else printLine(toYaml(whole, { lineWidth: 0 }).trimEnd().split("\n").map(printable).join("\n"));
      for (const note of notes) notice(printable(note));
      return 0;
    }),
});
