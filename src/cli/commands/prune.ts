import { formatSize } from "../../support/sizes.ts";
import { printable } from "../../support/text.ts";
import { withRuntime } from "../boxes.ts";
import { defineCommand } from "../command.ts";
import { shortDigest } from "../progress.ts";
import { printJson, printLine } from "../report.ts";

export default defineCommand({
  summary: "Delete the layers and downloads that no image or box needs",
  usage: "",
  flags: {
    all: { short: "a", help: "Also every pulled image that no box uses. Snapshots stay" },
    json: { help: "Print what went as JSON" },
  },
  operands: [0, 0],
  async run({ flags: { all, json } }) {
    const result = await withRuntime(({ images }) => images.prune({ all }));
    const removed = result.images.map(({ name, digest }) => `Removed ${printable(name ?? shortDigest(digest))}`);
    if (json) printJson(result);
    else printLine([...removed, `Freed ${formatSize(result.freedBytes)}.`].join("\n"));
    return 0;
  },
});
