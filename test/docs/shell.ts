// Cuts a block of shell into commands, and a command into the words of each program that it starts.
import { spawnSync } from "node:child_process";

export const isShell = ({ language }) => ["sh", "bash", "console"].includes(language);

/** Bash itself says where a command ends. It only warns of a here-document that is still open. */
function isWhole(text) {
  return !text.endsWith("\\") && spawnSync("bash", ["-n"], { input: text }).stderr.length === 0;
}

/** Each has its `text`, its `mark` if any, and in a console block the lines that it `shows`. */
export function commandsOf({ place, language, text, marks }) {
  const commands = [];
  let open = null;
  for (const line of text.split("\n")) {
    if (open === null && /^\s*(#|$)/.test(line)) continue;
    if (open === null && language === "console" && !line.startsWith("$ ")) {
      commands.at(-1).shows.push(line);
      continue;
    }
    open = open === null ? line.replace(/^\$ /, "") : `${open}\n${line}`;
    if (!isWhole(open)) continue;
    commands.push({ text: open, shows: [], mark: marks.find(({ part }) => open.includes(part)) });
    open = null;
  }
  if (open !== null) throw new Error(`${place}: bash cannot read this: ${open}`);
  const idle = marks.find((mark) => !commands.some((command) => command.mark === mark));
  if (idle) throw new Error(`${place}: the mark "${idle.kind}: ${idle.reason}" is for none of its commands.`);
  return commands;
}

const SUBSTITUTION = /\$\(([^()]*)\)/;
const TOKEN = /#.*|(?:'[^']*'|"[^"]*"|[^\s;&|()'"])+|[;&|()\n]/g;

/** Without `sudo`, assignments and quotes. Redirections stay, as operands. */
export function invocationsIn(command) {
  const inner = SUBSTITUTION.exec(command);
  if (inner) return [inner[1], command.replace(SUBSTITUTION, "X")].flatMap(invocationsIn);
  const lists = [[]];
  for (const token of command.replaceAll("\\\n", " ").match(TOKEN) ?? []) {
    const isPrefix = lists.at(-1).length === 0 && /^(sudo$|\w+=)/.test(token);
    if (/^[#;&|()\n]/.test(token)) lists.push([]);
    else if (!isPrefix) lists.at(-1).push(token.replace(/^(['"])(.*)\1$/s, "$2"));
  }
  return lists.filter((words) => words.length > 0);
}
