import type { Box } from "../../box/box.ts";
import { ignore } from "../../support/async.ts";
import { invalid } from "../../support/failures.ts";
import { BOX_FLAGS, boxOptions } from "../box-flags.ts";
import { withRuntime } from "../boxes.ts";
import { defineCommand } from "../command.ts";
import { reportDenials } from "../denials.ts";
import { DETACH_FLAG, parseDetachKeys } from "../foreground/detach-keys.ts";
import { Foreground } from "../foreground/foreground.ts";
import { requireTerminal } from "../foreground/terminal.ts";
import { printLine } from "../report.ts";

/** A box that never started holds nothing, and would only keep its name from the next try. */
async function orRemove<T>(box: Box, starting: () => Promise<T>): Promise<T> {
  try {
    return await starting();
  } catch (error) {
    await box.remove({ force: true }).catch(ignore);
    throw error;
  }
}

export default defineCommand({
  summary: "Run a command in a new box",
  usage: "-- COMMAND…",
  flags: { ...BOX_FLAGS, detach: { short: "d", help: "Leave it running, and print its id" }, ...DETACH_FLAG },
  operands: [0, 0],
  takesWords: true,
  async run({ flags, words }) {
    const options = boxOptions(flags, words);
    const keys = parseDetachKeys(flags["detach-keys"]);
    if (flags.detach) {
      return withRuntime(async (runtime) => {
        const box = await runtime.create({ ...options, detach: true });
        await orRemove(box, () => box.start());
        printLine(box.id);
        return 0;
      });
    }
    if (words.length === 0 && !flags.tty) {
      throw invalid("Give a command after --. For a shell use `run -it`, and for an idle box `run -d`.");
    }
    const tty = flags.tty && requireTerminal(flags.interactive);
    const foreground = new Foreground();
    return withRuntime(async (runtime) => {
      // A box with a terminal has to outlive this one's being closed.
      const box = await runtime.create({ ...options, tty, detach: flags.tty, autoRemove: flags.rm || !flags.name });
      const main = await orRemove(box, async () => {
        const attached = await box.attach();
        await box.start();
        return attached;
      });
      const wayBack = `holdfast attach ${box.name}`;
      const { status, detached } = await foreground.attend(main, { interactive: flags.interactive, keys, wayBack });
      if (!detached) await untilEnded(box).then(() => reportDenials(box));
      return status;
    });
  },
});

/** Someone else may have restarted or removed the box by now, and that is not this command's to wait for. */
async function untilEnded(box: Box): Promise<void> {
  const info = await box.info().catch(() => null);
  if (info?.generation === 1) await box.wait().catch(ignore);
}
