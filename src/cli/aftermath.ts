// What the user is told, and what is tidied away, when a box's main command has ended before their eyes.
import type { BoxInfo, Process } from "../api/types.ts";
import type { Box } from "../box/box.ts";
import { isUp } from "../box/describe.ts";
import { ignore } from "../support/async.ts";
import { printable } from "../support/text.ts";
import { type IsNews, reportDenials } from "./denials.ts";
import { localHoldfast } from "./gateway/choose.ts";
import { reportRisksInMounts } from "./host-risks/report.ts";
import { reportOom } from "./out-of-memory.ts";
import { notice } from "./report.ts";

/** A box with this label is removed once someone has seen its end. One that ends unwatched keeps its last output. */
export const UNTIL_SEEN = "holdfast.remove-when-seen";

export function isUnderReview({ mounts = [] }: { mounts?: readonly { mode?: string }[] }): boolean {
  return mounts.some(({ mode }) => mode === "review");
}

/** Such a box is this machine's, even for someone who has signed in to a gateway. */
export function noticeKeptChanges(name: string): void {
  const holdfast = localHoldfast();
  notice(
    `The changes are kept in the box. See them with \`${holdfast} diff ${name}\`, and take them with \`${holdfast} apply ${name}\`.`,
  );
}

/** Its exit status alone would not tell a virtual machine's failure from any other kill. */
export function reportFault({ status, problem }: BoxInfo): void {
  if (status === "stopped" && problem) notice(problem.split("\n").map(printable).join("\n"));
}

export async function concludeEnded(box: Box, info: BoxInfo): Promise<void> {
  reportFault(info);
  reportRisksInMounts(info);
  if (isUnderReview(info)) noticeKeptChanges(box.name);
  // A stop may be half of a restart, and a fork has its origin's labels.
  if (info.labels[UNTIL_SEEN] === box.name && info.reason !== "stopped") await box.remove().catch(ignore);
}

/** `generation` is the one that `main` belonged to. Denials are listed only if `isNews` chooses among them. */
export async function conclude(box: Box, main: Process, generation: number, isNews?: IsNews): Promise<void> {
  reportOom(main);
  // Someone else may have restarted or removed the box by now, and that is not this command's to wait for.
  const now = await box.info().catch(ignore);
  const ended = now?.generation === generation ? await box.wait().catch(ignore) : undefined;
  if (isNews) await reportDenials(box, { isNews });
  if (ended) await concludeEnded(box, ended);
}

/** For a command that may end a box which nobody is attached to. */
export async function ending(box: Box, end: () => Promise<void>): Promise<void> {
  const before = await box.info().catch(ignore);
  await end();
  if (before && isUp(before)) reportRisksInMounts(before);
}
