import type { Output } from "../../api/operations/all.ts";
import { invalid } from "../../support/failures.ts";
import { printable } from "../../support/text.ts";
import { defineGroup } from "../command.ts";
import { gatewayCommand, JSON_FLAG, listFlags, printList } from "../gateway/commands.ts";
import { printJson, printLine, warn } from "../report.ts";
import { age, printTable } from "../table.ts";

const TAKEOVERS_SHOWN = 10;

function counted(count: number, thing: string): string {
  return `${count} ${thing}${count === 1 ? "" : "s"}`;
}

function printStatus({ members, gateways, routes, unsupervised, takeovers, takeover_counts }: Output<"pool.status">) {
  const { leaving, expired } = takeover_counts;
  const attached = members.filter(({ state }) => state === "attached").length;
  printLine(
    `${counted(routes, "route")}, ${counted(attached, "attached supervisor")}, ${counted(gateways.length, "gateway")}.`,
  );
  if (unsupervised > 0) printLine(`No supervisor, and so no network, for ${counted(unsupervised, "route")}.`);
  if (attached === 0) printLine("Start one with `holdfast supervisor`.");
  if (members.length > 0) {
    printLine("");
    printTable(
      ["NAME", "ID", "STATE", "ROUTES", "GATEWAY", "JOINED"],
      members.map((each) => [
        each.name,
        each.id,
        each.state,
        `${each.routes}`,
        each.gateway ?? "",
        age(each.joined_at),
      ]),
    );
  }
  if (takeovers.length === 0) return;
  printLine(`\n${counted(leaving + expired, "takeover")} so far: ${leaving} leaving, ${expired} expired. The latest:`);
  printTable(
    ["WHEN", "SANDBOX", "FROM", "TO", "TERM", "CAUSE"],
    takeovers
      .slice(0, TAKEOVERS_SHOWN)
      .map(({ time, sandbox_id, from, to, term, cause }) => [age(time), sandbox_id, from, to, `${term}`, cause]),
  );
}

export default defineGroup("See a gateway's pool of supervisors, drain one, or manage their credentials", {
  status: gatewayCommand({
    summary: "Show the supervisors, their load, and the last takeovers",
    usage: "",
    flags: JSON_FLAG,
    operands: [0, 0],
    run: async (client, { flags }) => (flags.json ? printJson : printStatus)(await client.call("pool.status", {})),
  }),
  drain: gatewayCommand({
    summary: "Have a supervisor hand its routes over, let its connections finish, and exit",
    usage: "NAME|ID",
    flags: { force: { short: "f", help: "Even if no other can take its routes" }, ...JSON_FLAG },
    operands: [1, 1],
    async run(client, { flags, operands: [member = ""] }) {
      const drained = await client.call("pool.drain", { member, force: flags.force });
      if (flags.json) return printJson(drained);
      if (drained.stranded > 0) warn(`No other supervisor has taken ${counted(drained.stranded, "route")} yet.`);
      printLine(`${printable(drained.name)} is leaving, and ${counted(drained.moved, "route")} moved.`);
    },
  }),
  token: gatewayCommand({
    summary: "Print a new credential for `holdfast supervisor`, this once",
    usage: "[NAME]",
    flags: JSON_FLAG,
    operands: [0, 1],
    async run(client, { flags, operands: [name] }) {
      const made = await client.call("pool.createToken", { name });
      return flags.json ? printJson(made) : printLine(printable(made.token));
    },
  }),
  tokens: gatewayCommand({
    summary: "List the credentials",
    usage: "",
    flags: listFlags("ids"),
    operands: [0, 0],
    async run(client, { flags }) {
      const { items } = await client.call("pool.listTokens", {});
      printList(
        items,
        {
          ID: ({ id }) => id,
          NAME: ({ name }) => name,
          CREATOR: ({ created_by }) => created_by,
          CREATED: ({ created_at }) => age(created_at),
        },
        flags,
      );
    },
  }),
  revoke: gatewayCommand({
    summary: "Revoke a credential, and detach the supervisors that came with it",
    usage: "ID",
    flags: {},
    operands: [1, 1],
    async run(client, { operands: [token = ""] }) {
      // It would be in a URL, and so in a proxy's log.
      if (/^hfp?_/.test(token))
        throw invalid("Give the credential's id, not itself. `holdfast pool tokens` lists them.");
      await client.call("pool.revokeToken", { token });
    },
  }),
});
