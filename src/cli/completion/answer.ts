// Answers a shell's script: what may the last word of this line be?
import { text } from "node:stream/consumers";
import { within } from "../../support/async.ts";
import { ALIASES, allCommands } from "../catalog.ts";
import type { Syntax } from "../command.ts";
import { namesAt } from "./names.ts";
import { type Position, positionAfter, wordsOf } from "./position.ts";

// The shell is stuck meanwhile, so a gateway that is slower than this has nothing to offer.
const NAMES_WAIT_MS = 5000;

type Candidate = [word: string, description?: string];
type Offer = "files" | "folders" | Candidate[];

async function offerAt(position: Position, typed: string): Promise<Offer> {
  const { syntax, placeholder, flag } = position;
  if (!flag && typed.startsWith("-"))
    return Object.entries(syntax.flags).flatMap(([name, { help }]): Candidate[] => (help ? [[`--${name}`, help]] : []));
  if (!flag && syntax.commands) return Object.entries(syntax.commands).map(([name, { summary }]) => [name, summary]);
  if (placeholder === "FOLDER") return "folders";
  if (/FILE$|^(PATH|SOURCE|DESTINATION|BOX:PATH)/.test(placeholder)) return "files";
  if (/^[a-z\d]+(\|[a-z\d]+)+$/.test(placeholder)) return placeholder.split("|").map((choice) => [choice]);
  return ((await within(NAMES_WAIT_MS, namesAt(position))) ?? []).map((name) => [name]);
}

export async function complete(line: string, shell: string): Promise<Offer> {
  const [, ...before] = wordsOf(line);
  const last = before.pop() ?? "";
  // --flag=VALUE is read as two words.
  const [, attached = "", typed = ""] = /^(--[\w-]+=)?(.*)$/s.exec(last) ?? [];
  const top: Syntax = { summary: "", usage: "", flags: {}, commands: await allCommands(), aliases: ALIASES };
  const position = positionAfter(top, attached ? [...before, attached.slice(0, -1)] : before);
  const offer = position ? await offerAt(position, typed) : "files";
  if (typeof offer === "string") return offer;
  // Bash replaces only what follows the last = or colon.
  const kept = shell === "bash" ? last.search(/[^=:]*$/) : 0;
  return offer
    .filter(([word]) => word.startsWith(typed))
    .map(([word, description]) => [(attached + word).slice(kept), description ?? ""]);
}

/** Reads the line from stdin, and answers as scripts.ts describes. */
export async function answer(shell: string): Promise<string> {
  const offer = await complete(await text(process.stdin), shell);
  const lines = typeof offer === "string" ? [offer] : ["words", ...offer.map((each) => each.join("\t").trimEnd())];
  return `${lines.join("\n")}\n`;
}
