import { withRuntime } from "../boxes.ts";
import { defineCommand } from "../command.ts";
import { withProgress } from "../progress.ts";
import { printJson, printLine } from "../report.ts";

export default defineCommand({
  summary: "Send an image to a registry, under its own name or another",
  usage: "IMAGE [DESTINATION]",
  flags: { quiet: { short: "q", help: "Show no progress" }, json: { help: "Print its digest as JSON" } },
  operands: [1, 2],
  async run({ flags, operands: [image = "", to] }) {
    const digest = await withRuntime(({ images }) =>
      flags.quiet ? images.push(image, { to }) : withProgress((onProgress) => images.push(image, { to, onProgress })),
    );
    if (flags.json) printJson({ digest });
    else printLine(digest);
    return 0;
  },
});
