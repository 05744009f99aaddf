import { withRuntime } from "../boxes.ts";
import { defineCommand } from "../command.ts";

export default defineCommand({
  summary: "Give an image another name as well",
  usage: "IMAGE NAME",
  flags: {},
  operands: [2, 2],
  async run({ operands: [image = "", name = ""] }) {
    await withRuntime(({ images }) => images.tag(image, name));
    return 0;
  },
});
