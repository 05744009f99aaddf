import { deferred } from "../../support/async.ts";
import { errorCode, explained } from "../../support/failures.ts";
import { withBox } from "../boxes.ts";
import { defineCommand } from "../command.ts";
import { showOutput } from "../foreground/output.ts";

export default defineCommand({
  summary: "Show the last output of a box's main command",
  usage: "BOX",
  flags: { follow: { short: "f", help: "Go on showing it until the command ends" } },
  operands: [1, 1],
  run: ({ flags, operands: [name] }) =>
    withBox(name, async (box) => {
      const unread = deferred<void>();
      const onBroken = (stream: string, error: Error) =>
        errorCode(error) === "EPIPE" ? unread.resolve() : unread.reject(explained(`write to ${stream}`, error));
      await Promise.race([showOutput(await box.logs({ follow: flags.follow }), { onBroken }), unread.promise]);
      return 0;
    }),
});
