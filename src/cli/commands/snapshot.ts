import { withBox } from "../boxes.ts";
import { defineCommand } from "../command.ts";
import { printJson, printLine } from "../report.ts";

export default defineCommand({
  summary: "Save a box's files as an image, and print its digest",
  usage: "BOX IMAGE [-- COMMAND…]",
  flags: { json: { help: "Print the image as JSON" } },
  operands: [2, 2],
  takesWords: true,
  async run({ flags, operands: [name, image], words }) {
    const info = await withBox(name, (box) => box.snapshot(image, { cmd: words.length > 0 ? words : undefined }));
    if (flags.json) printJson(info);
    else printLine(info.digest);
    return 0;
  },
});
