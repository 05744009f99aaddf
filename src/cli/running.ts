// Starts a new box, for `run` and for agents.
import type { CreateOptions } from "../api/types.ts";
import type { Box } from "../box/box.ts";
import { SYSTEM } from "../box/images/names.ts";
import type { Runtime } from "../box/runtime.ts";
import { ignore } from "../support/async.ts";
import { conclude } from "./aftermath.ts";
import { createBox } from "./boxes.ts";
import type { IsNews } from "./denials.ts";
import { Foreground, type ForegroundOptions, type Manner } from "./foreground/foreground.ts";
import { printLine } from "./report.ts";

export interface Attendance extends Pick<ForegroundOptions, "interactive" | "keys"> {
  /** How the box is looked after while its command runs. */
  manner(box: Box): Manner;
  isNews?: IsNews;
  /** It may throw, and the box is then removed. */
  beforeStart?(box: Box): Promise<void>;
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

export function hasImage({ image = SYSTEM }: CreateOptions): boolean {
  return image !== SYSTEM;
}

export async function runDetached(runtime: Runtime, options: CreateOptions): Promise<number> {
  const box = await createBox(runtime, { ...options, detach: true });
  await orRemove(box, () => box.start());
  printLine(box.id);
  return 0;
}

export async function runInForeground(
  runtime: Runtime,
  options: CreateOptions,
  attendance: Attendance,
): Promise<number> {
  const { interactive, keys, manner, beforeStart, isNews = () => true } = attendance;
  const foreground = new Foreground();
  const signal = hasImage(options) ? foreground.interruption : undefined;
  // A box with a terminal has to outlive this one's being closed.
  const box = await createBox(runtime, { ...options, stdin: interactive, detach: !!options.tty, signal }).catch(
    (error) => (signal?.aborted ? undefined : Promise.reject(error)),
  );
  if (!box) return Number(signal?.reason);
  const main = await orRemove(box, async () => {
    await beforeStart?.(box);
    const attached = await box.attach();
    await box.start();
    return attached;
  });
  const { status, detached } = await foreground.attend(main, { interactive, keys, ...manner(box) });
  if (!detached) await conclude(box, main, 1, isNews);
  return status;
}
