import { createWriteStream, realpathSync, renameSync, rmSync, statSync } from "node:fs";
import { pipeline } from "node:stream/promises";
import { begun } from "../../../support/async.ts";
import { errorCode, explained, invalid } from "../../../support/failures.ts";
import { quoted, randomId } from "../../../support/text.ts";
import { withRuntime } from "../../boxes.ts";
import { defineCommand } from "../../command.ts";
import { standard } from "../../report.ts";

function refuseTerminal(isTerminal: boolean): void {
  if (isTerminal) throw invalid("An archive is not for a terminal. Name a file, or send it on with > or |.");
}

/** An earlier backup is replaced only by a whole one. A pipe or a device is written to as it is. */
async function save(archive: AsyncIterable<Buffer>, file: string): Promise<void> {
  const before = statSync(file, { throwIfNoEntry: false });
  if (before && !before.isFile()) {
    const output = createWriteStream(file);
    const { isatty } = await import("node:tty");
    refuseTerminal(isatty(await new Promise((resolve, reject) => output.once("open", resolve).once("error", reject))));
    return pipeline(archive, output);
  }
  const path = before ? realpathSync(file) : file;
  const draft = `${path}.${randomId()}`;
  try {
    await pipeline(archive, createWriteStream(draft, { flags: "wx", mode: before?.mode ?? 0o600, flush: true }));
    renameSync(draft, path);
  } finally {
    rmSync(draft, { force: true });
  }
}

export default defineCommand({
  summary: "Write a volume's files as a tar archive",
  usage: "VOLUME [FILE]",
  flags: { output: { short: "o", value: "FILE", help: "The same as naming a file. The default is stdout" } },
  operands: [1, 2],
  async run({ flags, operands: [name = "", named] }) {
    if (named !== undefined && flags.output !== undefined) throw invalid("Name one file, with or without --output.");
    const file = named ?? flags.output ?? "-";
    refuseTerminal(file === "-" && standard("stdout").isTTY);
    await withRuntime(async ({ volumes }) => {
      const archive = await begun<Buffer>(volumes.export(name));
      try {
        await (file === "-" ? pipeline(archive, standard("stdout"), { end: false }) : save(archive, file));
      } catch (error) {
        if (errorCode(error) !== "EPIPE") throw explained(`write to ${file === "-" ? "stdout" : quoted(file)}`, error);
      }
    });
    return 0;
  },
});
