import type { BoxInfo } from "../../api/types.ts";
import { printable, shellWord } from "../../support/text.ts";
import { LABEL_FILTER, listLabelled, withRuntime } from "../boxes.ts";
import { defineCommand } from "../command.ts";
import { chosenGateway, FOR_LOCAL_BOXES } from "../gateway/choose.ts";
import { isAttended } from "../questions.ts";
import { notice, printJson, printLine } from "../report.ts";
import { age, printTable, timeLeft } from "../table.ts";

const COMMAND_CHARACTERS = 48;

function condition({ status, reason, exitCode, timedOut, problem }: BoxInfo): string {
  if ((status === "running" || status === "paused") && problem) return `${status} (no supervisor, no network)`;
  if (status !== "stopped" || reason === "stopped") return status;
  return `stopped (${timedOut ? "timed out" : reason === "exited" ? `exited ${exitCode}` : reason})`;
}

function commandLine(cmd: string[]): string {
  const characters = [
    ...printable(
      cmd
        .map(shellWord)
        .join(" ")
        .slice(0, 4 * COMMAND_CHARACTERS),
    ),
  ];
  return characters.slice(0, COMMAND_CHARACTERS).join("") + (characters.length > COMMAND_CHARACTERS ? "…" : "");
}

function row(box: BoxInfo): string[] {
  const { sandbox } = box;
  const terms = sandbox ? [sandbox.creator + (sandbox.shared ? " (shared)" : ""), timeLeft(sandbox.expiresAt)] : [];
  return [box.id, box.name, box.image, condition(box), age(box.createdAt), ...terms, commandLine(box.cmd)];
}

export default defineCommand({
  summary: "List boxes, running or not (also: ps)",
  usage: "",
  flags: {
    ...LABEL_FILTER,
    quiet: { short: "q", help: "Print only their ids" },
    json: { help: "Print them as JSON" },
    all: { short: "a", help: "Changes nothing: stopped boxes are always listed" },
  },
  operands: [0, 0],
  async run({ flags }) {
    const boxes = await withRuntime((runtime) => listLabelled(runtime, flags.label));
    const terms = boxes[0]?.sandbox ? ["CREATOR", "EXPIRES"] : [];
    if (flags.json) printJson(boxes);
    else if (flags.quiet) for (const { id } of boxes) printLine(id);
    else printTable(["ID", "NAME", "IMAGE", "STATUS", "CREATED", ...terms, "COMMAND"], boxes.map(row));
    const gateway = boxes.length === 0 && !flags.json && !flags.quiet && isAttended() && chosenGateway();
    if (gateway)
      notice(
        `The gateway at ${gateway.url} has no sandbox for you; \`workspace ls\` lists its workspaces. ${FOR_LOCAL_BOXES}`,
      );
    return 0;
  },
});
