import { invalid } from "../../support/failures.ts";
import { COMMAND_FLAGS, commandOptions } from "../box-flags.ts";
import { withBox } from "../boxes.ts";
import { defineCommand } from "../command.ts";
import { DETACH_FLAG, parseDetachKeys } from "../foreground/detach-keys.ts";
import { attendExec } from "../foreground/exec.ts";
import { Foreground } from "../foreground/foreground.ts";
import { requireTerminal } from "../foreground/terminal.ts";
import { printLine } from "../report.ts";

export default defineCommand({
  summary: "Run a command in a box, booting it if it has no command of its own",
  usage: "BOX -- COMMAND…",
  flags: { ...COMMAND_FLAGS, detach: { short: "d", help: "Leave it running, and print its id" }, ...DETACH_FLAG },
  operands: [1, 1],
  takesWords: true,
  async run({ flags, operands: [name], words }) {
    if (words.length === 0) throw invalid("Give a command: holdfast exec BOX -- COMMAND…");
    const options = commandOptions(flags);
    const keys = parseDetachKeys(flags["detach-keys"]);
    if (flags.detach) {
      printLine(await withBox(name, async (box) => (await box.exec(words, options)).id));
      return 0;
    }
    const tty = flags.tty && requireTerminal(flags.interactive);
    const foreground = new Foreground();
    return withBox(name, (box) => attendExec(foreground, box, words, { ...options, tty }, keys));
  },
});
