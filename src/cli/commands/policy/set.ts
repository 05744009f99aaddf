import { withBox } from "../../boxes.ts";
import { defineCommand } from "../../command.ts";

export default defineCommand({
  summary: "Replace a box's policy, and close the connections that it no longer allows",
  usage: "BOX FILE",
  flags: {},
  operands: [2, 2],
  run: ({ operands: [name, file = ""] }) => withBox(name, (box) => box.setPolicy(file).then(() => 0)),
});
