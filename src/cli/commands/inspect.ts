import { isUp } from "../../box/describe.ts";
import { withBox } from "../boxes.ts";
import { defineCommand } from "../command.ts";
import { printJson } from "../report.ts";

export default defineCommand({
  summary: "Describe a box and its processes, as JSON",
  usage: "BOX",
  flags: { json: { help: "Changes nothing: the output is always JSON" } },
  operands: [1, 1],
  run: ({ operands: [name] }) =>
    withBox(name, async (box) => {
      const info = await box.info();
      printJson({ ...info, processes: isUp(info) ? await box.processes() : [] });
      return 0;
    }),
});
