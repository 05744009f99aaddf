// Works out what the word at the end of an unfinished command line stands for.
import type { Flags, Syntax } from "../command.ts";

export interface Position {
  /** The commands that lead here, such as "workspace" and "rm". */
  path: string[];
  syntax: Syntax;
  /** What the usage or the help calls this word, such as BOX or FILE. Empty past the last operand. */
  placeholder: string;
  /** The flag whose value it is. */
  flag?: string;
}

/** The words of a line, less their quotes. The last is the one being typed, and may be empty. */
export function wordsOf(line: string): string[] {
  const words = line.match(/(?:\\.?|'[^']*'?|"(?:\\.?|[^"\\])*"?|[^\s\\'"])+|(?<=\s)$/gs) ?? [];
  return words.map((word) => word.replace(/\\(.)|['"]/gs, "$1"));
}

/** The flag that takes the next word as its value, if this word ends with one. */
function flagWantingValue(word: string, flags: Flags): string | undefined {
  const valued = Object.keys(flags).filter((name) => flags[name]?.value);
  if (word.startsWith("--")) return valued.find((name) => name === word.slice(2));
  const named = [...word.slice(1)].map((letter) => valued.find((name) => flags[name]?.short === letter));
  return named.slice(0, -1).some(Boolean) ? undefined : named.at(-1);
}

function operandsOf({ usage }: Syntax): string[] {
  const own = usage.replace(/(^| )\[?--.*| \| .*/, "");
  return own.split(" ").flatMap((word) => word.replace(/^\[([^\]]*)\]$/, "$1") || []);
}

/** `before` are the finished words after the program's name. Undefined among the words that belong to a box's command. */
export function positionAfter(top: Syntax, before: string[]): Position | undefined {
  const path: string[] = [];
  let [syntax, operands] = [top, 0];
  let flag: string | undefined;
  for (const word of before) {
    if (flag) flag = undefined;
    else if (word === "--") return undefined;
    else if (word.startsWith("-")) flag = flagWantingValue(word, syntax.flags);
    else if (syntax.commands) {
      const name = syntax.aliases?.get(word) ?? word;
      if (syntax === top && name === "help") continue;
      const chosen = Object.hasOwn(syntax.commands, name) ? syntax.commands[name] : undefined;
      if (!chosen) return undefined;
      path.push(name);
      syntax = chosen;
    } else if (++operands > operandsOf(syntax).length && syntax.takesWords) return undefined;
  }
  if (flag) return { path, syntax, flag, placeholder: syntax.flags[flag]?.value ?? "" };
  const names = operandsOf(syntax);
  const placeholder = names[operands] ?? names.slice(-1).find((name) => name.endsWith("…")) ?? "";
  return { path, syntax, placeholder: placeholder.replace("…", "") };
}
