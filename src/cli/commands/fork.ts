import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { BOX_FLAGS, environment, labelsIn } from "../box-flags.ts";
import { withBox } from "../boxes.ts";
import { defineCommand } from "../command.ts";
import { printJson, printLine } from "../report.ts";

const { env, label, rm, "env-file": envFile } = BOX_FLAGS;

export default defineCommand({
  summary: "Start new boxes with a box's files and settings, and print their names",
  usage: "BOX [-- COMMAND…]",
  flags: {
    count: { short: "n", value: "NUMBER", help: "Start this many (default: 1)" },
    name: { value: "NAME", help: "Name it; several are NAME-1, NAME-2 and so on" },
    "no-command": { help: "Do not run the box's command again" },
    env,
    "env-file": envFile,
    label,
    rm,
    json: { help: "Print them as JSON" },
  },
  operands: [1, 1],
  takesWords: true,
  async run({ flags, operands: [name], words }) {
    const { count = "1" } = flags;
    if (!/^\d+$/.test(count.trim())) throw invalid(`-n takes a number, and ${quoted(count)} is not one.`);
    if (flags["no-command"] && words.length > 0) throw invalid("Give either --no-command or a command, and not both.");
    const options = {
      name: flags.name,
      cmd: flags["no-command"] || words.length > 0 ? words : undefined,
      env: environment(flags),
      labels: labelsIn(flags.label),
      autoRemove: flags.rm,
      detach: true,
    };
    await withBox(name, async (box) => {
      const forks = await box.forks(Number(count), options);
      if (flags.json) printJson(await Promise.all(forks.map((fork) => fork.info())));
      else for (const fork of forks) printLine(fork.name);
    });
    return 0;
  },
});
