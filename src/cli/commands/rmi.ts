import { printable } from "../../support/text.ts";
import { forEachName, withRuntime } from "../boxes.ts";
import { ANY_NUMBER, defineCommand } from "../command.ts";

export default defineCommand({
  summary: "Remove images' names, and with its last name an image",
  usage: "IMAGE…",
  flags: { force: { short: "f", help: "Remove one that a box uses. The box keeps its files" } },
  operands: [1, ANY_NUMBER],
  run: ({ flags: { force }, operands }) =>
    withRuntime(({ images }) =>
      forEachName([...new Set(operands)], async (image) => {
        await images.remove(image, { force });
        return printable(image);
      }),
    ),
});
