import { forEachBox } from "../boxes.ts";
import { ANY_NUMBER, defineCommand } from "../command.ts";

export default defineCommand({
  summary: "Hold every process of some boxes still, until they are resumed",
  usage: "BOX…",
  flags: {},
  operands: [1, ANY_NUMBER],
  run: ({ operands }) => forEachBox(operands, (box) => box.pause()),
});
