import type { Output } from "../../api/operations/all.ts";
import { invalid } from "../../support/failures.ts";
import { gatewayCommand } from "../gateway/commands.ts";
import { printJson } from "../report.ts";
import { printTable } from "../table.ts";

const MAX_PAGE_ENTRIES = 500;

type Entry = Output<"audit.list">["items"][number];

function row({ time, actor, action, target, outcome, detail }: Entry): string[] {
  const details = Object.entries(detail).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
  return [time, actor, action, target ?? "", outcome, details.join(" ")];
}

export default gatewayCommand({
  summary: "Show what was done in an org, and what was refused, oldest first",
  usage: "",
  flags: {
    tail: { short: "n", value: "NUMBER|all", help: "How many of the newest entries (default: 100)" },
    json: { help: "Print them as JSON" },
  },
  operands: [0, 0],
  async run(client, { flags: { tail = "100", json } }) {
    if (!/^(all|[1-9]\d*)$/.test(tail)) throw invalid('--tail takes a whole number above 0, or "all".');
    const wanted = tail === "all" ? Number.POSITIVE_INFINITY : Number(tail);
    const newest: Entry[] = [];
    for await (const { items } of client.pages("audit.list", { limit: Math.min(wanted, MAX_PAGE_ENTRIES) })) {
      if (newest.push(...items) >= wanted) break;
    }
    const entries = newest.slice(0, wanted).reverse();
    if (json) printJson(entries);
    else printTable(["TIME", "ACTOR", "ACTION", "TARGET", "OUTCOME", "DETAIL"], entries.map(row));
  },
});
