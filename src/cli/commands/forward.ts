import { HoldfastError } from "../../api/errors.ts";
import { loadSupervising } from "../../box/bundles/load.ts";
import { isUp } from "../../box/describe.ts";
import { hostAndPort, quoted } from "../../support/text.ts";
import { withBox } from "../boxes.ts";
import { ANY_NUMBER, defineCommand } from "../command.ts";
import { parsePublished } from "../network-flags.ts";
import { notice, printLine } from "../report.ts";

export default defineCommand({
  summary: "Lead ports of the host into a running box, until it stops or you press Ctrl-C",
  usage: "BOX [IP:]HOST_PORT:BOX_PORT…",
  flags: {},
  operands: [2, ANY_NUMBER],
  run({ operands: [name, ...texts] }) {
    const ports = texts.map((text) => parsePublished(text, "forward", 0));
    return withBox(name, async (box) => {
      if (!isUp(await box.info())) {
        throw new HoldfastError(
          "not_running",
          `Cannot forward to box ${quoted(box.name)}: it is not running. Start it.`,
        );
      }
      const { publish } = await loadSupervising();
      const enter = (port: number) =>
        box.dial(port).catch((error: Error) => {
          notice(error.message);
          throw error;
        });
      for (const wanted of ports) {
        printLine(`${hostAndPort(wanted.address, (await publish(wanted, enter)).port)} -> ${wanted.box}`);
      }
      await box.wait();
      return 0;
    });
  },
});
