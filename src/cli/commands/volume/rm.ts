import { errorCode } from "../../../support/failures.ts";
import { forEachName, withRuntime } from "../../boxes.ts";
import { ANY_NUMBER, defineCommand } from "../../command.ts";

export default defineCommand({
  summary: "Remove volumes that no box mounts, and their files",
  usage: "VOLUME…",
  flags: { force: { short: "f", help: "Pass over one that is not there" } },
  operands: [1, ANY_NUMBER],
  run: ({ flags, operands }) =>
    withRuntime(({ volumes }) =>
      forEachName([...new Set(operands)], async (name) => {
        try {
          await volumes.remove(name);
          return name;
        } catch (error) {
          if (flags.force && errorCode(error) === "not_found") return null;
          throw error;
        }
      }),
    ),
});
