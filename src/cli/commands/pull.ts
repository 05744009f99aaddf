import { printable } from "../../support/text.ts";
import { withRuntime } from "../boxes.ts";
import { ANY_NUMBER, defineCommand } from "../command.ts";
import { withProgress } from "../progress.ts";
import { OWN_FAILURE, printLine, reportFailure } from "../report.ts";

export default defineCommand({
  summary: "Fetch images, from a registry or from files",
  usage: "IMAGE…",
  flags: { quiet: { short: "q", help: "Show no progress" } },
  operands: [1, ANY_NUMBER],
  run: ({ flags, operands }) =>
    withRuntime(async ({ images }) => {
      let status = 0;
      // In turn, so that nothing is printed among another's bars.
      for (const wanted of new Set(operands)) {
        try {
          const pulling = flags.quiet
            ? images.pull(wanted)
            : withProgress((onProgress) => images.pull(wanted, { onProgress }));
          const { name, digest } = await pulling;
          printLine(name === null ? digest : `${printable(name)} ${digest}`);
        } catch (error) {
          reportFailure(error);
          status = OWN_FAILURE;
        }
      }
      return status;
    }),
});
