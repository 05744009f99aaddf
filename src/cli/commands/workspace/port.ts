import { printable } from "../../../support/text.ts";
import { defineGroup } from "../../command.ts";
import { gatewayCommand, JSON_FLAG } from "../../gateway/commands.ts";
import { parsePort } from "../../network-flags.ts";
import { notice, printJson, printLine } from "../../report.ts";
import { age, printTable } from "../../table.ts";

const ONE_PORT = { usage: "NAME PORT", operands: [2, 2] as [number, number] };

function portIn([workspace = "", port = ""]: string[]): { workspace: string; port: number } {
  return { workspace, port: parsePort(port, "This command") };
}

export default defineGroup("List, add, open or remove a workspace's published ports", {
  ls: gatewayCommand({
    summary: "List published ports",
    usage: "NAME",
    flags: JSON_FLAG,
    operands: [1, 1],
    async run(client, { flags, operands: [workspace = ""] }) {
      const { ports } = await client.call("workspaces.get", { workspace });
      if (flags.json) return printJson(ports);
      const rows = ports.map(({ port, preview_url, public_url, added_at, added_by }) => {
        return [String(port), preview_url, public_url ?? "-", `${age(added_at)} by ${added_by}`];
      });
      return printTable(["PORT", "PREVIEW", "PUBLIC", "ADDED"], rows);
    },
  }),
  add: gatewayCommand({
    ...ONE_PORT,
    summary: "Give a port a preview for members, and print its address",
    flags: { hostname: { value: "NAME|auto", help: "Also open it to anyone, at this name" }, ...JSON_FLAG },
    async run(client, { flags, operands }) {
      const { workspace, port } = portIn(operands);
      const added = await client.call("ports.publish", { workspace, port, hostname: flags.hostname });
      if (flags.json) return printJson(added);
      for (const url of [added.preview_url, added.public_url]) if (url) printLine(printable(url));
      return notice(printable(`For a link that signs a browser in: holdfast workspace port open ${workspace} ${port}`));
    },
  }),
  open: gatewayCommand({
    ...ONE_PORT,
    summary: "Print a link that signs a browser in to a preview: once, within a minute",
    flags: JSON_FLAG,
    async run(client, { flags, operands }) {
      const link = await client.call("ports.open", portIn(operands));
      return flags.json ? printJson(link) : printLine(printable(link.url));
    },
  }),
  rm: gatewayCommand({
    ...ONE_PORT,
    summary: "Withdraw a port, and end its connections",
    flags: {},
    async run(client, { operands }) {
      const published = portIn(operands);
      await client.call("ports.withdraw", published);
      printLine(String(published.port));
    },
  }),
});
