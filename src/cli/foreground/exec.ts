import type { BoxInfo, ExecOptions } from "../../api/types.ts";
import type { Box } from "../../box/box.ts";
import { ignore } from "../../support/async.ts";
import { quoted } from "../../support/text.ts";
import { reportFault } from "../aftermath.ts";
import { reportDenials } from "../denials.ts";
import { reportOom } from "../out-of-memory.ts";
import { notice } from "../report.ts";
import type { Foreground } from "./foreground.ts";

const KILLED_STATUS = 137;

/** Its exit status alone would not tell that the whole box has gone. */
function reportEnd(name: string, info: BoxInfo): void {
  if (info.status === "stopped" && !info.problem) notice(`killed: the box ${quoted(name)} has stopped`);
  reportFault(info);
}

/** Runs a command in a box before the user's eyes, and resolves to the status to exit with. */
export async function attendExec(
  foreground: Foreground,
  box: Box,
  words: string[],
  options: ExecOptions,
  keys: Buffer,
): Promise<number> {
  const since = new Date();
  const process = await box.exec(words, options);
  const wayBack = `holdfast attach ${box.name} ${process.id}`;
  const { status, detached } = await foreground.attend(process, { interactive: !!options.stdin, keys, wayBack });
  reportOom(process);
  if (status === KILLED_STATUS) await box.info().then((info) => reportEnd(box.name, info), ignore);
  // A busy box's events take a while to read, and other commands may have made them.
  if (status !== 0 && !detached) await reportDenials(box, { since });
  return status;
}
