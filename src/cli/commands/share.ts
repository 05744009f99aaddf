import { forEachBox } from "../boxes.ts";
import { ANY_NUMBER, defineCommand } from "../command.ts";

export default defineCommand({
  summary: "Let your org's other members use a gateway's sandbox",
  usage: "BOX…",
  flags: { undo: { help: "Take that back, and end what they have open" } },
  operands: [1, ANY_NUMBER],
  run: ({ flags, operands }) => forEachBox(operands, async (box) => void (await box.share(!flags.undo))),
});
