import { refuseTerminalOutput, saveArchive } from "../archive-file.ts";
import { loadGateway } from "../bundles/load.ts";
import { defineCommand } from "../command.ts";
import { printReport, STORAGE_FLAGS } from "../gateway/backups.ts";

export default defineCommand({
  summary: "Save this machine's gateway: its database, keys, images, volumes and homes",
  usage: "FILE|-",
  flags: {
    recipient: { value: "KEY", repeats: true, help: "Encrypt it to this public key of age's" },
    "no-images": { help: "Leave images and snapshots out" },
    ...STORAGE_FLAGS,
  },
  operands: [1, 1],
  async run({ flags, operands: [file = ""] }) {
    refuseTerminalOutput(file);
    const { backUp, storageConfig } = await loadGateway();
    const options = { recipients: flags.recipient, hasImages: !flags["no-images"] };
    const report = await backUp(storageConfig(flags), options, (bytes) => saveArchive(bytes, file, { isSecret: true }));
    const isStdout = ["-", "/dev/stdout"].includes(file);
    return printReport(report, "Saved", flags.json, isStdout ? "stderr" : "stdout");
  },
});
