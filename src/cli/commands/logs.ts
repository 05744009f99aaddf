import type { Box } from "../../box/box.ts";
import { deferred } from "../../support/async.ts";
import { errorCode, explained, invalid } from "../../support/failures.ts";
import { withBox } from "../boxes.ts";
import { defineCommand } from "../command.ts";
import { showOutput } from "../foreground/output.ts";
import { tailOffsets } from "../foreground/tail.ts";
import { jsonText, printLine, standard } from "../report.ts";

async function showEvents(box: Box, follow: boolean): Promise<number> {
  const unread = new AbortController();
  standard("stdout").once("error", () => unread.abort());
  for await (const event of box.events({ follow, signal: unread.signal })) printLine(jsonText(event));
  return 0;
}

export default defineCommand({
  summary: "Show the last output of a box's main command, or its network decisions",
  usage: "BOX",
  flags: {
    follow: { short: "f", help: "Go on showing it until the command ends" },
    tail: { short: "n", value: "NUMBER|all", help: "Only this many of each stream's last lines" },
    network: { help: "Show its network decisions, one JSON object a line" },
    json: { help: "Changes nothing: --network is always JSON" },
  },
  operands: [1, 1],
  run: ({ flags, operands: [name] }) =>
    withBox(name, async (box) => {
      const { tail = "all" } = flags;
      if (!/^(all|\d{1,9})$/.test(tail)) throw invalid('--tail takes a whole number, or "all".');
      if (flags.network && tail !== "all") throw invalid("--tail is for a command's output. Pipe --network to `tail`.");
      if (flags.network) return showEvents(box, flags.follow);
      const from = tail === "all" ? undefined : await tailOffsets(await box.logs(), Number(tail));
      const unread = deferred<void>();
      const onBroken = (stream: string, error: Error) =>
        errorCode(error) === "EPIPE" ? unread.resolve() : unread.reject(explained(`write to ${stream}`, error));
      await Promise.race([showOutput(await box.logs({ follow: flags.follow }), { onBroken, from }), unread.promise]);
      return 0;
    }),
});
