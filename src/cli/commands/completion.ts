import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { defineCommand } from "../command.ts";
import { SCRIPTS } from "../completion/scripts.ts";
import { print } from "../report.ts";

export default defineCommand({
  summary: "Print the script that lets a shell complete commands, flags and names",
  usage: Object.keys(SCRIPTS).join("|"),
  flags: { answer: { help: "" } },
  operands: [1, 1],
  async run({ flags, operands: [shell = ""] }) {
    if (!Object.hasOwn(SCRIPTS, shell))
      throw invalid(`There is no completion for ${quoted(shell)}. Give one of ${Object.keys(SCRIPTS).join(", ")}.`);
    print(flags.answer ? await (await import("../completion/answer.ts")).answer(shell) : (SCRIPTS[shell] ?? ""));
    return 0;
  },
});
