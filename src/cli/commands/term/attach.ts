import { loadClient } from "../../../remote/bundles/load.ts";
import { printable, shellWord } from "../../../support/text.ts";
import { DETACH_FLAG, parseDetachKeys } from "../../foreground/detach-keys.ts";
import { Foreground } from "../../foreground/foreground.ts";
import { Attachment } from "./attachment.ts";
import { ONE_TERMINAL, terminalCommand } from "./find.ts";

export default terminalCommand({
  ...ONE_TERMINAL,
  summary: "Show a terminal in this one, and type into it, until it exits or you detach",
  flags: { "no-stdin": { help: "Only watch, and leave its size alone" }, ...DETACH_FLAG },
  async run(client, { flags, operands: [id = ""] }) {
    const [interactive, keys] = [!flags["no-stdin"], parseDetachKeys(flags["detach-keys"])];
    const [terminal, { MAX_COLS, MAX_ROWS }] = [
      await client.call("terminals.get", { terminal: id }),
      await loadClient(),
    ];
    const attachment = new Attachment(client, terminal, interactive ? { cols: MAX_COLS, rows: MAX_ROWS } : null);
    const { status } = await new Foreground().attend(attachment, {
      interactive,
      keys,
      joinsLate: true,
      keepsSignals: true,
      wayBack: printable(`holdfast term attach ${shellWord(terminal.id)}`),
      meanwhile(remark) {
        attachment.remark = remark;
      },
    });
    return status;
  },
});
