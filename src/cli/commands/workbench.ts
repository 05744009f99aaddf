import { printable } from "../../support/text.ts";
import { gatewayCommand, JSON_FLAG } from "../gateway/commands.ts";
import { printJson, printLine } from "../report.ts";

export default gatewayCommand({
  summary: "Print a link that signs one browser in to the gateway's workbench, as you. It is good for 15 minutes",
  usage: "",
  flags: JSON_FLAG,
  operands: [0, 0],
  async run(client, { flags }) {
    const made = await client.call("sessions.createLink", {});
    // The gateway's own name for itself may not lead there from here, as through a tunnel.
    const link = `${client.url}/${new URL(made.link).hash}`;
    return flags.json ? printJson({ ...made, link }) : printLine(printable(link));
  },
});
