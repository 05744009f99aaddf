import { explained, invalid } from "../../support/failures.ts";
import { readBounded } from "../../support/files.ts";
import { loadGateway } from "../bundles/load.ts";
import { defineCommand } from "../command.ts";
import { printReport, STORAGE_FLAGS } from "../gateway/backups.ts";

const TOKENS = ["unrevoked", "all", "none"] as const;
const MAX_IDENTITY_BYTES = 1024 * 1024;

function identitiesIn(file: string | undefined): string | undefined {
  try {
    return file === undefined ? undefined : readBounded(file, MAX_IDENTITY_BYTES).toString();
  } catch (error) {
    // What was given may be the key itself.
    throw explained("read the file of --identity", error);
  }
}

export default defineCommand({
  summary: "Add to this machine's gateway what a backup has and it lacks. Stop the gateway first",
  usage: "FILE|-",
  flags: {
    check: { help: "Only read it through, and list its volumes" },
    identity: { value: "FILE", help: "Decrypt it with the key in this file of age's" },
    "replace-volume": { value: "ORG/VOLUME", repeats: true, help: "Replace that volume's files with the backup's" },
    tokens: { value: TOKENS.join("|"), help: "Which tokens to bring back (default: unrevoked, where that is known)" },
    ...STORAGE_FLAGS,
  },
  operands: [1, 1],
  async run({ flags, operands: [file = ""] }) {
    const tokens = TOKENS.find((word) => word === (flags.tokens ?? "unrevoked"));
    if (!tokens) throw invalid(`--tokens takes one of ${TOKENS.join(", ")}.`);
    if (file === "-" && process.stdin.isTTY) throw invalid("Name a backup, or send one to stdin with < or |.");
    const source = { input: file === "-" ? process.stdin : file, identities: identitiesIn(flags.identity) };
    const { checkBackup, restore, storageConfig } = await loadGateway();
    if (flags.check) return printReport(await checkBackup(source), "It is whole, and has", flags.json);
    const report = await restore(storageConfig(flags), source, { replacedVolumes: flags["replace-volume"], tokens });
    return printReport(report, "Restored", flags.json);
  },
});
