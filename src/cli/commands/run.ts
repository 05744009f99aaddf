import type { Box } from "../../box/box.ts";
import { invalid } from "../../support/failures.ts";
import { isUnderReview } from "../aftermath.ts";
import { RUN_FLAGS } from "../box-flags.ts";
import { withRuntime } from "../boxes.ts";
import { defineCommand } from "../command.ts";
import { parseDetachKeys } from "../foreground/detach-keys.ts";
import { requireTerminal } from "../foreground/terminal.ts";
import { newBox } from "../new-box.ts";
import { hasImage, runDetached, runInForeground } from "../running.ts";
import { noticingServers } from "../watching/servers.ts";

const NO_COMMAND = "Give a command after --. For a shell use `run -it`, and for an idle box `run -d`.";

async function requireCommand(box: Box): Promise<void> {
  if ((await box.info()).cmd.length === 0) throw invalid(`The image has no command. ${NO_COMMAND}`);
}

export default defineCommand({
  summary: "Run a command in a new box",
  usage: "-- COMMAND…",
  flags: RUN_FLAGS,
  operands: [0, 0],
  takesWords: true,
  async run({ flags, words }) {
    const keys = parseDetachKeys(flags["detach-keys"]);
    const { options } = await newBox(flags, words);
    if (flags.detach) return withRuntime((runtime) => runDetached(runtime, options));
    const needsDefault = words.length === 0 && !flags.entrypoint && !flags.tty;
    if (needsDefault && !hasImage(options)) throw invalid(NO_COMMAND);
    const tty = flags.tty && requireTerminal(flags.interactive);
    const autoRemove = flags.rm || !(flags.name || isUnderReview(options));
    const status = await withRuntime((runtime) =>
      runInForeground(
        runtime,
        { ...options, tty, autoRemove },
        {
          interactive: flags.interactive,
          keys,
          beforeStart: needsDefault ? requireCommand : undefined,
          manner: (box) => ({ wayBack: `holdfast attach ${box.name}`, meanwhile: noticingServers(box) }),
        },
      ),
    );
    if (status !== 0) (await import("../run-advice.ts")).advise(status, words, hasImage(options));
    return status;
  },
});
