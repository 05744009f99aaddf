import type { VolumeInfo } from "../../../api/volumes.ts";
import { formatSize } from "../../../support/sizes.ts";
import { withRuntime } from "../../boxes.ts";
import { defineCommand } from "../../command.ts";
import { printJson, printLine } from "../../report.ts";
import { age, printTable } from "../../table.ts";

const BOXES_SHOWN = 3;

function row({ name, size, createdAt, usedBy }: VolumeInfo): string[] {
  const more = usedBy.length > BOXES_SHOWN ? ` and ${usedBy.length - BOXES_SHOWN} more` : "";
  return [name, size === null ? "-" : formatSize(size), age(createdAt), usedBy.slice(0, BOXES_SHOWN).join(", ") + more];
}

export default defineCommand({
  summary: "List volumes, and the boxes that mount them",
  usage: "",
  flags: { quiet: { short: "q", help: "Print only their names" }, json: { help: "Print them as JSON" } },
  operands: [0, 0],
  async run({ flags }) {
    const volumes = await withRuntime((runtime) => runtime.volumes.list());
    if (flags.json) printJson(volumes);
    else if (flags.quiet) for (const { name } of volumes) printLine(name);
    else printTable(["NAME", "SIZE", "CREATED", "USED BY"], volumes.map(row));
    return 0;
  },
});
