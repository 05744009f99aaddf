import type { CreateOptions } from "../../api/types.ts";
import type { Box } from "../../box/box.ts";
import { SYSTEM } from "../../box/images/names.ts";
import { ignore } from "../../support/async.ts";
import { invalid } from "../../support/failures.ts";
import { BOX_FLAGS, boxOptions } from "../box-flags.ts";
import { createBox, withRuntime } from "../boxes.ts";
import { defineCommand } from "../command.ts";
import { reportDenials } from "../denials.ts";
import { DETACH_FLAG, parseDetachKeys } from "../foreground/detach-keys.ts";
import { Foreground } from "../foreground/foreground.ts";
import { requireTerminal } from "../foreground/terminal.ts";
import { reportOom } from "../out-of-memory.ts";
import { notice, printLine } from "../report.ts";

const NO_COMMAND = "Give a command after --. For a shell use `run -it`, and for an idle box `run -d`.";

function isForReview({ mounts = [] }: CreateOptions): boolean {
  return mounts.some(({ mode }) => mode === "review");
}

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
        const box = await createBox(runtime, { ...options, detach: true });
        await orRemove(box, () => box.start());
        printLine(box.id);
        return 0;
      });
    }
    const hasImage = (flags.image ?? SYSTEM) !== SYSTEM;
    const needsDefault = words.length === 0 && !flags.entrypoint && !flags.tty;
    if (needsDefault && !hasImage) throw invalid(NO_COMMAND);
    const tty = flags.tty && requireTerminal(flags.interactive);
    const foreground = new Foreground();
    return withRuntime(async (runtime) => {
      const signal = hasImage ? foreground.interruption : undefined;
      const autoRemove = flags.rm || !(flags.name || isForReview(options));
      // A box with a terminal has to outlive this one's being closed.
      const box = await createBox(runtime, {
        ...options,
        tty,
        stdin: flags.interactive,
        detach: flags.tty,
        autoRemove,
        signal,
      }).catch((error) => (signal?.aborted ? undefined : Promise.reject(error)));
      if (!box) return Number(signal?.reason);
      const main = await orRemove(box, async () => {
        if (needsDefault && (await box.info()).cmd.length === 0)
          throw invalid(`The image has no command. ${NO_COMMAND}`);
        const attached = await box.attach();
        await box.start();
        return attached;
      });
      const wayBack = `holdfast attach ${box.name}`;
      const { status, detached } = await foreground.attend(main, { interactive: flags.interactive, keys, wayBack });
      if (detached) return status;
      reportOom(main);
      await untilEnded(box);
      await reportDenials(box);
      if (isForReview(options))
        notice(
          `The changes are kept in the box. See them with \`holdfast diff ${box.name}\`, and take them with \`holdfast apply ${box.name}\`.`,
        );
      return status;
    });
  },
});

/** Someone else may have restarted or removed the box by now, and that is not this command's to wait for. */
async function untilEnded(box: Box): Promise<void> {
  const info = await box.info().catch(() => null);
  if (info?.generation === 1) await box.wait().catch(ignore);
}
