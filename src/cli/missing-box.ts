// Says where a box that was not found may be, or what it may be called.
import { existsSync } from "node:fs";
import { HoldfastError } from "../api/errors.ts";
import { missingError } from "../box/describe.ts";
import { defaultHome } from "../box/home.ts";
import { Runtime } from "../box/runtime.ts";
import { likelyWord } from "../policy/read/spelling.ts";
import { ignore } from "../support/async.ts";
import { quoted } from "../support/text.ts";
import { chosenGateway, FOR_LOCAL_BOXES } from "./gateway/choose.ts";

async function isOnThisMachine(name: string): Promise<boolean> {
  const local = await Runtime.open();
  return !!(await local.get(name).finally(() => local.close()));
}

/** For a box that a gateway lacks: what to say if it is one of this machine's. */
export async function localInstead(name: string): Promise<string | undefined> {
  const gateway = chosenGateway();
  if (!gateway || !existsSync(defaultHome()) || !(await isOnThisMachine(name).catch(ignore))) return undefined;
  return `There is no box ${quoted(name)} on the gateway at ${gateway.url}, but this machine has one. ${FOR_LOCAL_BOXES}`;
}

export async function explainMissing(runtime: Runtime, name: string): Promise<HoldfastError> {
  const elsewhere = await localInstead(name);
  if (elsewhere) return new HoldfastError("not_found", elsewhere);
  const names = ((await runtime.list().catch(ignore)) ?? []).map((box) => box.name);
  // An agent's box is named after its session.
  const likely = names.find((each) => each.endsWith(`-${name}`)) ?? likelyWord(name, names);
  if (!likely) return missingError(name);
  return new HoldfastError("not_found", `There is no box ${quoted(name)}. Did you mean ${quoted(likely)}?`);
}
