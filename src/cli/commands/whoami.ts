import { printable } from "../../support/text.ts";
import { gatewayCommand, JSON_FLAG } from "../gateway/commands.ts";
import { printJson, printLine } from "../report.ts";

export default gatewayCommand({
  summary: "Tell which gateway commands act on, and as whom",
  usage: "",
  flags: JSON_FLAG,
  operands: [0, 0],
  async run(client, { flags }) {
    const own = await client.call("whoami", {});
    if (flags.json) return printJson({ url: client.url, ...own });
    const standing = own.platform_admin ? `platform admin, in ${client.org}` : `${own.role} of ${own.org}`;
    return printLine(printable(`${own.name}, ${standing}, at ${client.url}`));
  },
});
