// How a command declares its flags, and how they are read and explained.
import { parseArgs } from "node:util";
import { likelyWord } from "../policy/read/spelling.ts";
import { invalid } from "../support/failures.ts";
import { quoted } from "../support/text.ts";
import { standard } from "./report.ts";

export interface Flag {
  /** Empty for a flag that is taken but not listed. */
  help: string;
  short?: string;
  /** What its value is called in the help. A flag without one is a switch. */
  value?: string;
  repeats?: true;
}

export type Flags = Record<string, Flag>;

export type Values<F extends Flags> = {
  [K in keyof F]: F[K] extends { repeats: true }
    ? string[]
    : F[K] extends { value: string }
      ? string | undefined
      : boolean;
};

export interface Invocation<F extends Flags> {
  flags: Values<F>;
  operands: string[];
  /** The words to run in a box. */
  words: string[];
}

export interface Definition<F extends Flags> {
  summary: string;
  /** What follows the flags in the usage line. */
  usage: string;
  flags: F;
  operands: [least: number, most: number];
  /** Whether a command line for the box follows the operands. Its own flags are then left alone. */
  takesWords?: true;
  /** Resolves to the exit status. */
  run(invocation: Invocation<F>): Promise<number>;
}

/** What a command takes, for whatever reads a command line without running it. */
export interface Syntax extends Pick<Definition<Flags>, "summary" | "usage" | "flags" | "takesWords"> {
  /** Those that its first operand chooses among. */
  commands?: Record<string, Syntax>;
  /** Other names for some of those. */
  aliases?: ReadonlyMap<string, string>;
}

export interface Command extends Syntax {
  /** `more` chooses among a group's commands. */
  help(name: string, more?: string[]): string | Promise<string>;
  run(name: string, args: string[]): Promise<number>;
}

export const ANY_NUMBER = Number.POSITIVE_INFINITY;

export const HELP = { short: "h", help: "Show this help" } as const;
export const HELP_WORDS = ["help", "--help", "-h"];

/** What does here the job of a flag of Docker's, or of a sibling command's. */
const COUNTERPARTS = new Map([
  ["network", "allow"],
  ["net", "allow"],
  ["mount", "volume"],
  ["filter", "label"],
  ["format", "json"],
  ["cwd", "workdir"],
  ["port", "publish"],
  ["force", "yes"],
  ["yes", "force"],
  ["disk", "root-size"],
]);

export function columns(rows: [string, string][]): string {
  const width = Math.max(...rows.map(([left]) => left.length));
  return rows.map(([left, right]) => `  ${left.padEnd(width)}  ${right}\n`).join("");
}

export function flagRows(flags: Flags): [string, string][] {
  const listed = Object.entries(flags).filter(([, { help }]) => help);
  return listed.map(([long, { short, value, help }]) => [
    `${short ? `-${short}, ` : "    "}--${long}${value ? ` ${value}` : ""}`,
    help,
  ]);
}

export function defineCommand<const F extends Flags>(definition: Definition<F>): Command {
  const flags: Flags = { ...definition.flags, help: HELP };
  const usage = (name: string) => `Usage: holdfast ${name} [FLAGS] ${definition.usage}`.trimEnd();
  const help = (name: string) => `${definition.summary}.\n\n${usage(name)}\n\n${columns(flagRows(flags))}`;
  return {
    ...definition,
    flags,
    help,
    async run(name, args) {
      const [least, most] = definition.operands;
      const invocation = definition.takesWords
        ? parse(name, args, flags, most, least)
        : parse(name, args, flags, ANY_NUMBER);
      if (invocation.flags.help) {
        standard("stdout").write(help(name));
        return 0;
      }
      const { length } = invocation.operands;
      if (length < least || length > most) {
        throw invalid(`Too ${length < least ? "few" : "many"} arguments. ${usage(name)}`);
      }
      return definition.run(invocation as Invocation<F>);
    },
  };
}

/** A command whose first word chooses among others. `others` maps more words to theirs. */
export function defineGroup(
  summary: string,
  commands: Record<string, Command>,
  others: Record<string, string> = {},
): Command {
  const aliases = new Map(Object.entries(others));
  const rows = Object.entries(commands).map(([word, command]): [string, string] => {
    const also = [...aliases.keys()].filter((alias) => aliases.get(alias) === word);
    return [word, command.summary + (also.length > 0 ? ` (also: ${also.join(", ")})` : "")];
  });
  const choose = async (name: string, word: string) => {
    const chosen = aliases.get(word) ?? word;
    if (Object.hasOwn(commands, chosen)) return commands[chosen] as Command;
    const known = [...Object.keys(commands), ...aliases.keys()];
    throw (await import("./slips.ts")).unknownCommand(`holdfast ${name}`, word, known);
  };
  const help = async (name: string, [word, ...more]: string[] = []) =>
    word === undefined
      ? `${summary}.\n\nUsage: holdfast ${name} COMMAND [FLAGS] …\n\n${columns(rows)}`
      : (await choose(name, word)).help(`${name} ${word}`, more);
  return {
    summary,
    usage: "COMMAND",
    flags: { help: HELP },
    commands,
    aliases,
    help,
    async run(name, [word = "help", ...args]) {
      if (!HELP_WORDS.includes(word)) return (await choose(name, word)).run(`${name} ${word}`, args);
      standard("stdout").write(await help(name, args));
      return 0;
    },
  };
}

/** `word` is the whole argument, in which several short flags may be joined. */
function offerFlag(word: string, flags: Flags): string {
  const typed = word.replace(/^-+|=.*/gs, "");
  const listed = Object.keys(flags).filter((name) => flags[name]?.help);
  const counterpart = /^(\d+|[A-Z]{3,})$/.test(typed) ? "signal" : COUNTERPARTS.get(typed);
  const likely = listed.find((name) => name === counterpart) ?? likelyWord(typed, listed);
  return likely ? ` Did you mean --${likely}?` : "";
}

/**
 * Once there are `wordsAfter` operands, the next word and all after it are left as they are. A "--"
 * does that once there are `least`.
 */
export function parse(
  command: string,
  args: string[],
  flags: Flags,
  wordsAfter: number,
  least = wordsAfter,
): Invocation<Flags> {
  const values: Record<string, boolean | string | string[] | undefined> = {};
  const options: Record<string, { type: "string" | "boolean"; short?: string }> = {};
  for (const [name, { value, short, repeats }] of Object.entries(flags)) {
    options[name] = { type: value ? "string" : "boolean", ...(short && { short }) };
    values[name] = repeats ? [] : value ? undefined : false;
  }
  const operands: string[] = [];
  const invocation = (words: string[]) => ({ flags: values as Values<Flags>, operands, words });

  for (const token of parseArgs({ args, options, strict: false, tokens: true }).tokens) {
    if (token.kind === "option") {
      const flag = Object.hasOwn(flags, token.name) ? flags[token.name] : undefined;
      const wrong = (what: string, offer = "") => invalid(`${what}.${offer} See \`holdfast ${command} --help\`.`);
      if (!flag) throw wrong(`There is no flag ${quoted(token.rawName)}`, offerFlag(args[token.index] ?? "", flags));
      if (flag.value && (token.value === undefined || token.value === "--")) {
        throw wrong(`${token.rawName} needs a value: ${flag.value}`);
      }
      if (!flag.value && token.value !== undefined) throw wrong(`${token.rawName} takes no value`);
      const before = values[token.name];
      if (Array.isArray(before)) before.push(token.value ?? "");
      else values[token.name] = token.value ?? true;
    } else if (operands.length >= (token.kind === "positional" ? wordsAfter : least)) {
      return invocation(args.slice(token.kind === "positional" ? token.index : token.index + 1));
    } else if (token.kind === "positional") {
      operands.push(token.value);
    }
  }
  return invocation([]);
}
