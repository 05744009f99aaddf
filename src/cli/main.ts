import { ignore } from "../support/async.ts";
import { allCommands, COMMAND_NAMES, findCommand, TOPICS } from "./catalog.ts";
import { type Command, columns, HELP_WORDS } from "./command.ts";
import { flush, OWN_FAILURE, printVersion, reportFailure, standard } from "./report.ts";

async function load(name: string): Promise<Command> {
  const command = await findCommand(name);
  if (command) return command;
  if ((await import("./agents/profile.ts")).hasOwnProfile(name))
    return (await import("./agents/command.ts")).agentCommand(name, name);
  throw (await import("./slips.ts")).unknownCommand("holdfast", name, COMMAND_NAMES);
}

async function overview(): Promise<string> {
  const commands = await allCommands();
  const width = Math.max(...COMMAND_NAMES.map((name) => name.length));
  const topics = Object.entries(TOPICS).map(
    ([title, topic]) =>
      `${title}:\n${columns(Object.keys(topic).map((name) => [name.padEnd(width), commands[name]?.summary ?? ""]))}\n`,
  );
  return (
    "Holdfast runs commands in isolated boxes that outlive whoever is watching them.\n\n" +
    `Usage: holdfast COMMAND [FLAGS] …\n\n${topics.join("")}` +
    "`holdfast COMMAND --help` lists a command's flags. To begin, in a repository: holdfast claude, or holdfast run -it --here\n"
  );
}

async function dispatch([name = "help", ...args]: string[]): Promise<number> {
  if (HELP_WORDS.includes(name)) {
    const [topic, ...more] = args.filter((word) => !HELP_WORDS.includes(word));
    standard("stdout").write(await (topic ? (await load(topic)).help(topic, more) : overview()));
    return 0;
  }
  if (["version", "--version", "-V"].includes(name)) {
    printVersion();
    return 0;
  }
  return (await load(name)).run(name, args);
}

/** Runs one command line, and ends the process with its status. */
export async function main(args: string[]): Promise<never> {
  try {
    const status = await dispatch(args);
    await flush();
    process.exit(status);
  } catch (error) {
    reportFailure(error);
    await flush().catch(ignore);
    process.exit(OWN_FAILURE);
  }
}
