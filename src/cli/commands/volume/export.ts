import { begun } from "../../../support/async.ts";
import { errnoNameOf, invalid } from "../../../support/failures.ts";
import { refuseTerminalOutput, saveArchive } from "../../archive-file.ts";
import { withRuntime } from "../../boxes.ts";
import { defineCommand } from "../../command.ts";

export default defineCommand({
  summary: "Write a volume's files as a tar archive",
  usage: "VOLUME [FILE]",
  flags: { output: { short: "o", value: "FILE", help: "The same as naming a file. The default is stdout" } },
  operands: [1, 2],
  async run({ flags, operands: [name = "", named] }) {
    if (named !== undefined && flags.output !== undefined) throw invalid("Name one file, with or without --output.");
    const file = named ?? flags.output ?? "-";
    refuseTerminalOutput(file);
    await withRuntime(async ({ volumes }) => {
      const archive = await begun<Buffer>(volumes.export(name));
      await saveArchive(archive, file).catch((error) => errnoNameOf(error) === "EPIPE" || Promise.reject(error));
    });
    return 0;
  },
});
