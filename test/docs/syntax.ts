// Holds a command that is not run to the real command line's commands and flags, and to package.json's scripts.
import * as fs from "node:fs";
import { join } from "node:path";
import { BUILT_IN_AGENTS } from "../../src/cli/agents/built-in.ts";
import { withBoundary } from "../../src/cli/agents/words.ts";
import { ALIASES, allCommands } from "../../src/cli/catalog.ts";
import { ANY_NUMBER, HELP, parse } from "../../src/cli/command.ts";
import { ROOT } from "../support/machine.ts";
import { invocationsIn } from "./shell.ts";

const COMMANDS = await allCommands();
const TOP = { flags: { help: HELP, version: { help: "" } }, commands: COMMANDS, aliases: ALIASES };
const { scripts } = JSON.parse(fs.readFileSync(join(ROOT, "package.json"), "utf8"));
const PLACEHOLDER = /^[A-Z…]+$/;
// Prose may name a flag without its value.
const VALUE = "VALUE";

function checkWords(name, { flags, commands, aliases }, words) {
  if (!commands) return void parse(name, [...words, VALUE], flags, ANY_NUMBER);
  const [word = VALUE, ...rest] = parse(name, [...words, VALUE], { help: HELP, ...flags }, 0).words;
  if (PLACEHOLDER.test(word)) return;
  const chosen = aliases?.get(word) ?? word;
  if (!Object.hasOwn(commands, chosen)) throw new Error(`There is no command "${`${name} ${word}`.trim()}".`);
  checkWords(`${name} ${word}`.trim(), commands[chosen], rest);
}

function checkHoldfast(given) {
  const [name, ...rest] = given;
  if (name === "help") return checkHoldfast(rest);
  const words = BUILT_IN_AGENTS.has(name) ? [name, ...withBoundary(rest, COMMANDS[name].flags)] : given;
  checkWords("", TOP, words.includes("--") ? words.slice(0, words.indexOf("--")) : words);
}

function checkNpm([verb, ...rest]) {
  const words = rest.filter((word) => !word.startsWith("-"));
  if (verb === "start") checkHoldfast(rest.slice(1));
  if (verb === "run" && !Object.hasOwn(scripts, words[0])) throw new Error(`There is no script "${words[0]}".`);
  if (verb === "test") checkPaths(words.filter((word) => word.startsWith("test/")));
}

function checkPaths(paths) {
  for (const path of paths) fs.statSync(join(ROOT, path));
}

/** What is wrong with each invocation of Holdfast or of one of its scripts. It reads a usage line's [brackets] too. */
export function flawsOf(command) {
  return invocationsIn(command.replace(/[[\]]/g, "").replace(/(?<=\S)\|(?=\S)/g, ",")).flatMap(
    ([program, ...words]) => {
      try {
        if (program === "holdfast") checkHoldfast(words);
        if (program === "holdfast-agent") checkHoldfast(["agent", ...words]);
        if (program === "npm") checkNpm(words);
        checkPaths(words.filter((word) => /^(deploy|entry|scripts|test)\/[\w./-]+$/.test(word) && program !== "npm"));
        return [];
      } catch (error) {
        return [`${command}: ${error.message}`];
      }
    },
  );
}

export const isGroup = (word) => Object.hasOwn(COMMANDS, word) && !!COMMANDS[word].commands;

/** Every command and subcommand, with its last word. */
function namedUnder({ commands = {} }) {
  return Object.entries(commands).flatMap(([name, syntax]) => [[name, syntax], ...namedUnder(syntax)]);
}

const NAMED = namedUnder(TOP);

/**
 * For code that leaves the program's name out, as tables do. A `rm` or a `create` may then be of any group, and a lone
 * flag of any command. Gives the long flags that none of those has.
 */
export function unknownFlagsIn(code) {
  const [first] = code.split(" ");
  const meant = NAMED.filter(([name]) => code.startsWith("-") || name === first).map(([, syntax]) => syntax);
  const flags = meant.length > 0 && !isGroup(first) ? [...code.matchAll(/(?<![\w-])--([a-z][\w-]*)/g)] : [];
  return flags.filter(([, name]) => !meant.some(({ flags }) => name in flags)).map(([flag]) => flag);
}
