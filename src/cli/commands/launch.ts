import { invalid } from "../../support/failures.ts";
import { shellWord } from "../../support/text.ts";
import { agentCommand } from "../agents/command.ts";
import type { Command } from "../command.ts";

const TITLE = "the agent of any profile";
const general = agentCommand("", TITLE);

export default {
  ...general,
  usage: `PROFILE ${general.usage}`,
  help: (name) => general.help(`${name} PROFILE`),
  run(name, [profile = "", ...args]) {
    if (profile === "--help" || profile === "-h") return general.run(`${name} PROFILE`, [profile]);
    if (/^(-|$)/.test(profile))
      throw invalid("Give a profile's name or path first: holdfast launch PROFILE [FLAGS] [ITS ARGUMENTS…]");
    return agentCommand(profile, TITLE).run(`${name} ${shellWord(profile)}`, args);
  },
} satisfies Command;
