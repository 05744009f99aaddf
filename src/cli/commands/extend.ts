import { printable } from "../../support/text.ts";
import { withBox } from "../boxes.ts";
import { defineCommand } from "../command.ts";
import { printLine } from "../report.ts";
import { timeLeft } from "../table.ts";

export default defineCommand({
  summary: "Put off the expiry of a gateway's sandbox, up to 30 days from now",
  usage: "BOX DURATION",
  flags: {},
  operands: [2, 2],
  async run({ operands: [name, by = ""] }) {
    const { name: own, sandbox } = await withBox(name, (box) => box.extend(by));
    if (sandbox) printLine(printable(`${own} expires ${timeLeft(sandbox.expiresAt)}, at ${sandbox.expiresAt}.`));
    return 0;
  },
});
