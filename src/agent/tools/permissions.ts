// Which tools a run has, and which of their calls it makes. Nothing ever asks: what would need approval is refused.
import { posix } from "node:path";
import { isWithin } from "../../support/paths.ts";
import { quoted } from "../../support/text.ts";
import type { Plan } from "../plan.ts";
import type { Workplace } from "../workplace/workplace.ts";
import { followLinks, statIfThere } from "./files.ts";
import { Denial, type Tool, ToolError } from "./tool.ts";

const NEEDS_AUTO = "needs approval, and nobody can give it in this run (see --auto)";

/** Other names that a list or a call may use for a tool. */
const ALIASES = new Map([
  ["read", ["file", "read_file"]],
  ["write", ["file", "write_file"]],
  ["edit", ["file", "edit_file"]],
  ["bash", ["exec_shell"]],
]);

export function isCalled({ name, plainName }: Tool, called: string): boolean {
  return called === plainName || (called !== "file" && !!ALIASES.get(name)?.includes(called));
}

function isListed({ name, plainName = name }: Tool, list: readonly string[]): boolean {
  const names = [name, plainName, ...(ALIASES.get(name) ?? [])].map((each) => each.toLowerCase());
  return list.some((given) => {
    const entry = given.trim().toLowerCase();
    return names.some((name) => (entry.endsWith("*") ? name.startsWith(entry.slice(0, -1)) : name === entry));
  });
}

async function isInWorkTree({ files, folder }: Workplace): Promise<boolean> {
  for (let each = folder; each !== "/"; each = posix.dirname(each)) {
    if (await statIfThere(files, `${each}/.git`).catch(() => false)) return true;
  }
  return false;
}

export class Permissions {
  readonly #plan: Plan;
  readonly #place: Workplace;
  /** Whether the user can see and undo what is written in the working folder. */
  readonly #isUndoable: boolean;

  private constructor(plan: Plan, place: Workplace, isUndoable: boolean) {
    this.#plan = plan;
    this.#place = place;
    this.#isUndoable = isUndoable;
  }

  static async of(plan: Plan, place: Workplace): Promise<Permissions> {
    const isSafe = plan.mode === "auto" || plan.sandbox === "read-only" || place.isCopy;
    return new Permissions(plan, place, isSafe || (await isInWorkTree(place)));
  }

  /** Undefined for a tool that is offered. Any other is refused with this, if the model calls it all the same. */
  objectionTo(tool: Tool): ToolError | undefined {
    const { name, effect } = tool;
    const { allowedTools, disallowedTools, sandbox, mode, allowShell } = this.#plan;
    if (isListed(tool, disallowedTools) || (allowedTools && !isListed(tool, allowedTools))) {
      return new ToolError("permission_denied", `The tool ${name} is not allowed in this run.`);
    }
    if (effect === "writes" && sandbox === "read-only")
      return new Denial(`The sandbox is read-only, so ${name} is refused.`);
    const isConfined = name === "bash" && allowShell && this.#place.isBoxed && this.#isUndoable;
    if (effect === "runs" && mode !== "auto" && !isConfined) return new Denial(`The tool ${name} ${NEEDS_AUTO}.`);
    return undefined;
  }

  readonly approveWrite = async (path: string): Promise<void> => {
    if (this.#plan.mode === "auto") return;
    const refuse = (which: string) => new Denial(`Writing ${quoted(path)}, which ${which}, ${NEEDS_AUTO}.`);
    const folder = await followLinks(this.#place.files, this.#place.folder);
    if (!isWithin(path, folder)) throw refuse("is outside the working folder");
    if (!this.#isUndoable) throw refuse("is in no git work tree");
    // These hold git's hooks, an editor's tasks and secrets.
    if (path.slice(folder.length).includes("/.") && !this.#place.isCopy) throw refuse("is a hidden file, or is in one");
  };
}
