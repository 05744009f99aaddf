import { invalid } from "../../support/failures.ts";
import { loadGateway } from "../bundles/load.ts";
import { defineCommand } from "../command.ts";
import { printLine } from "../report.ts";

export default defineCommand({
  summary: "Make the Secret of an installation in Kubernetes, unless it is there. The chart runs this",
  usage: "NAMESPACE SECRET RELEASE",
  flags: {},
  operands: [3, 3],
  async run({ operands }) {
    const [namespace = "", name = "", release = ""] = operands;
    if (!operands.every((word) => /^[a-z\d][a-z\d.-]*$/.test(word)))
      throw invalid('Names in Kubernetes have only lower-case letters, digits, "." and "-".');
    const isNew = await (await loadGateway()).makeKeys(namespace, name, release);
    printLine(
      isNew ? `Made the Secret ${name}. Back it up with the database.` : `The Secret ${name} is kept as it is.`,
    );
    return 0;
  },
});
