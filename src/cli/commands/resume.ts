import { forEachBox } from "../boxes.ts";
import { ANY_NUMBER, defineCommand } from "../command.ts";

export default defineCommand({
  summary: "Let paused boxes go on (also: unpause)",
  usage: "BOX…",
  flags: {},
  operands: [1, ANY_NUMBER],
  run: ({ operands }) => forEachBox(operands, (box) => box.resume()),
});
