import { HoldfastError } from "../../api/errors.ts";
import type { Runtime } from "../../box/runtime.ts";
import { errorCode, invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { ending } from "../aftermath.ts";
import { findBox, forEachName, LABEL_FILTER, listLabelled, withRuntime } from "../boxes.ts";
import { ANY_NUMBER, defineCommand } from "../command.ts";
import { localInstead } from "../missing-box.ts";
import { notice } from "../report.ts";

async function removeSound(runtime: Runtime, name: string, force: boolean): Promise<string | null> {
  const box = force ? await runtime.get(name) : await findBox(runtime, name);
  if (!box) {
    const elsewhere = await localInstead(name);
    if (elsewhere) notice(elsewhere);
    return null;
  }
  try {
    await ending(box, () => box.remove({ force }));
  } catch (error) {
    if (errorCode(error) !== "running") throw error;
    const status = (await box.info()).status === "paused" ? "paused" : "running";
    throw new HoldfastError("running", `Box ${quoted(name)} is ${status}. Stop it first, or use \`rm --force\`.`);
  }
  return name;
}

function remove(runtime: Runtime, name: string, force: boolean): Promise<string | null> {
  return removeSound(runtime, name, force).catch(async (error) => {
    if (force && errorCode(error) === "corrupt" && (await runtime.removeDamaged(name))) return name;
    throw error;
  });
}

export default defineCommand({
  summary: "Remove boxes and their files",
  usage: "[BOX…]",
  flags: {
    force: { short: "f", help: "Kill one that is running or damaged, and pass over one that is not there" },
    ...LABEL_FILTER,
  },
  operands: [0, ANY_NUMBER],
  run({ flags, operands }) {
    if (operands.length > 0 === flags.label.length > 0) {
      throw invalid("Name the boxes to remove, or choose them with --label, but not both.");
    }
    return withRuntime(async (runtime) => {
      const names = operands.length > 0 ? operands : (await listLabelled(runtime, flags.label)).map(({ name }) => name);
      return forEachName([...new Set(names)], (name) => remove(runtime, name, flags.force));
    });
  },
});
