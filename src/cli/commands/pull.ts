import type { ImageInfo } from "../../api/images.ts";
import { printable } from "../../support/text.ts";
import { withRuntime } from "../boxes.ts";
import { ANY_NUMBER, defineCommand } from "../command.ts";
import { withProgress } from "../progress.ts";
import { OWN_FAILURE, printJson, printLine, reportFailure } from "../report.ts";

export default defineCommand({
  summary: "Fetch images, from a registry or from files",
  usage: "IMAGE…",
  flags: { quiet: { short: "q", help: "Show no progress" }, json: { help: "Print them as JSON" } },
  operands: [1, ANY_NUMBER],
  run: ({ flags, operands }) =>
    withRuntime(async ({ images }) => {
      let status = 0;
      const pulled: ImageInfo[] = [];
      // In turn, so that nothing is printed among another's bars.
      for (const wanted of new Set(operands)) {
        try {
          const pulling = flags.quiet
            ? images.pull(wanted)
            : withProgress((onProgress) => images.pull(wanted, { onProgress }));
          const image = await pulling;
          if (flags.json) pulled.push(image);
          else printLine(image.name === null ? image.digest : `${printable(image.name)} ${image.digest}`);
        } catch (error) {
          reportFailure(error);
          status = OWN_FAILURE;
        }
      }
      if (flags.json) printJson(pulled);
      return status;
    }),
});
