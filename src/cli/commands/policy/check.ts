import { loadPolicyTools } from "../../../box/bundles/load.ts";
import { printable } from "../../../support/text.ts";
import { ANY_NUMBER, defineCommand } from "../../command.ts";
import { printJson, printLine, standard } from "../../report.ts";

export default defineCommand({
  summary: "Report what is wrong with policy files, and exit with 1 if one does not load",
  usage: "FILE…",
  flags: { provider: { help: "The files are provider profiles" }, json: { help: "Print the findings as JSON" } },
  operands: [1, ANY_NUMBER],
  async run({ flags, operands }) {
    const { describeFinding, readPolicyFile, readProviderFile, remarksOn } = await loadPolicyTools();
    const reports = operands.map((file) => {
      const reading = flags.provider ? readProviderFile(file) : readPolicyFile(file);
      return { file, valid: reading.document !== null, findings: remarksOn(reading) };
    });
    if (flags.json) printJson(reports);
    for (const { file, valid, findings } of flags.json ? [] : reports) {
      for (const finding of findings) {
        const line = describeFinding(file, { ...finding, message: `${finding.severity}: ${finding.message}` });
        standard("stderr").write(`${printable(line)}\n`);
      }
      if (valid) printLine(`${printable(file)}: valid`);
    }
    return reports.every(({ valid }) => valid) ? 0 : 1;
  },
});
