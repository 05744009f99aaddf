import { withBox } from "../boxes.ts";
import { ANY_NUMBER, defineCommand } from "../command.ts";
import { commaSeparated } from "../network-flags.ts";

export default defineCommand({
  summary: "Let any program in a box reach more hosts, from now on",
  usage: "BOX HOST[:PORT]…",
  flags: {},
  operands: [2, ANY_NUMBER],
  run: ({ operands: [name, ...hosts] }) => withBox(name, (box) => box.allow(commaSeparated(hosts)).then(() => 0)),
});
