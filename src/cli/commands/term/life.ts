import { HoldfastError } from "../../../api/errors.ts";
import type { TerminalView } from "../../../api/operations/all.ts";
import type { GatewayClient } from "../../../remote/client.ts";
import { invalid } from "../../../support/failures.ts";
import { printable, quoted } from "../../../support/text.ts";
import { COMMAND_FLAGS, environment } from "../../box-flags.ts";
import { type Columns, gatewayCommand, JSON_FLAG, listFlags, printList } from "../../gateway/commands.ts";
import { describePlace, PLACE_FLAGS, placeIfAny, placeIn, type Where } from "../../gateway/places.ts";
import { printJson, printLine } from "../../report.ts";
import { ONE_TERMINAL, terminalCommand } from "./find.ts";

const MAX_COMMAND_CHARACTERS = 40;

export function describeStatus({ status, exit_code }: TerminalView): string {
  return status === "exited" && exit_code !== null ? `exited (${exit_code})` : status;
}

/** No branch's name starts as these folders do. */
async function folderOf(client: GatewayClient, where: Where, wanted: string): Promise<string> {
  if (/^[/~.]/.test(wanted)) return wanted;
  const { items } = await client.call("worktrees.list", where);
  const [found, another] = items.filter(({ branch }) => branch === wanted);
  if (!found) {
    const wayOut = "Make one with `holdfast worktree add`, or give a folder that starts with /, ~/ or ./";
    throw new HoldfastError("not_found", `No worktree there is on a branch ${quoted(wanted)}. ${wayOut}`);
  }
  if (!another) return found.path;
  throw invalid(`Both ${quoted(found.path)} and ${quoted(another.path)} are on that branch. Give one of the folders.`);
}

export const create = gatewayCommand({
  summary: "Start a shell, or a command, in a new terminal, and print its id",
  usage: "[-- COMMAND…]",
  flags: {
    ...PLACE_FLAGS,
    worktree: { value: "FOLDER|BRANCH", help: "Start in this worktree" },
    workdir: { short: "w", value: "FOLDER", help: "Start in this folder" },
    name: { value: "NAME", help: "Name the terminal. Commands take that in place of its id" },
    tab: { value: "ID", help: "The tab of your layout that it is for" },
    pane: { value: "ID", help: "A pane of your layout, to show it in" },
    env: COMMAND_FLAGS.env,
    "env-file": COMMAND_FLAGS["env-file"],
    ...JSON_FLAG,
  },
  operands: [0, 0],
  takesWords: true,
  async run(client, { flags, words }) {
    const [where, env, { name, workdir: cwd, tab, pane }] = [placeIn(flags), environment(flags), flags];
    const worktree = flags.worktree && (await folderOf(client, where, flags.worktree));
    const command = words.length > 0 ? words : undefined;
    const made = await client.call("terminals.create", { ...where, name, command, worktree, cwd, env, tab, pane });
    return flags.json ? printJson(made) : printLine(printable(made.id));
  },
});

const COLUMNS: Columns<TerminalView> = {
  ID: ({ id }) => id,
  PLACE: ({ place }) => describePlace(place),
  NAME: ({ name }) => name ?? "-",
  STATUS: describeStatus,
  ACTIVITY: ({ status, activity, attention }) => `${status === "live" ? activity : "-"}${attention ? " (!)" : ""}`,
  COMMAND: ({ command }) => command.join(" ").slice(0, MAX_COMMAND_CHARACTERS) || "(shell)",
  WORKTREE: ({ worktree }) => worktree ?? "-",
};

export const ls = gatewayCommand({
  summary: "List terminals",
  usage: "",
  flags: { ...PLACE_FLAGS, ...listFlags("ids") },
  operands: [0, 0],
  async run(client, { flags }) {
    const { items } = await client.call("terminals.list", placeIfAny(flags));
    printList(items, COLUMNS, flags);
  },
});

export const close = terminalCommand({
  ...ONE_TERMINAL,
  summary: "Hang up on a terminal, and forget it",
  flags: { force: { short: "f", help: "If it is unknown, hang up once it is found" } },
  run: (client, { flags: { force }, operands: [terminal = ""] }) => client.call("terminals.close", { terminal, force }),
});
