// Commands and files, in a sandbox or a workspace.
import { Readable } from "node:stream";
import { HoldfastError } from "../../api/errors.ts";
import type { Input } from "../../api/operations/all.ts";
import type { Box } from "../../box/box.ts";
import { encodeTails } from "../../keeper/tails.ts";
import { Tunnel } from "../../remote/tunnel.ts";
import { WORK_ON_BOX, type WorkName } from "../../remote/work.ts";
import { begun } from "../../support/async.ts";
import { snakeKeys } from "../../support/casing.ts";
import type { Fields } from "../../support/json.ts";
import { isAtLeast, requireRole } from "../access/roles.ts";
import type { Call, Handlers, Under } from "../call.ts";
import { touch } from "../sandboxes/activity.ts";
import { findBox } from "../sandboxes/find.ts";
import { relayKeeper } from "../sandboxes/relay.ts";
import { startWorkspace } from "../workspaces/life.ts";
import { loadWorkspace, refuseMainProcess, rootOf } from "../workspaces/record.ts";

const MAX_DETAIL_CHARACTERS = 300;

/**
 * It is audited first, and counts as activity for as long as the call lasts. Arguments and contents stay out of the
 * log.
 */
async function boxForWork(
  call: Call,
  input: { sandbox: string; command?: string[]; path?: string; process?: string },
): Promise<Box> {
  const { row, record, workspace } = await findBox(call, input.sandbox, "use");
  const { command, path, process } = input;
  if (workspace) refuseMainProcess(process);
  const told: Fields = {
    program: command?.[0]?.slice(0, MAX_DETAIL_CHARACTERS),
    path: path?.slice(0, MAX_DETAIL_CHARACTERS),
    process,
  };
  Object.assign(call.detail, told);
  const isActivity = isAtLeast(call.caller.role, "member");
  await call.change(async (queries) => isActivity && touch(queries, row.id));
  if (isActivity && !call.signal.aborted) call.signal.addEventListener("abort", call.gateway.traffic.hold(row.id));
  if (!workspace || !command) return call.tenant.handle(record);
  await startWorkspace(call, workspace.id);
  // That may have waited for a rebuild.
  return call.tenant.handle(await rootOf(call.database, await loadWorkspace(call.database, workspace.id)));
}

function working<Name extends WorkName>(name: Name) {
  return async (call: Call, input: Input<Name>) => WORK_ON_BOX[name](await boxForWork(call, input), input, call.signal);
}

/** Read ahead, so that what cannot be opened is an error and not an answer that breaks off. */
export async function opened(stream: Readable): Promise<Readable> {
  return Readable.from(await begun(stream), { objectMode: false });
}

export const WORK: Handlers<Under<"commands" | "files" | "keeper">> = {
  "commands.run": working("commands.run"),
  "commands.start": working("commands.start"),
  "commands.output": working("commands.output"),
  "commands.signal": working("commands.signal"),
  "files.read": working("files.read"),
  "files.write": working("files.write"),
  "files.list": working("files.list"),
  "files.move": working("files.move"),
  "files.remove": working("files.remove"),

  async "commands.list"(call, input) {
    return WORK_ON_BOX["commands.list"](call.tenant.handle((await findBox(call, input.sandbox, "use")).record), input);
  },

  async "commands.remains"(call, { sandbox, process, generation }) {
    const { record } = await findBox(call, sandbox, "use", { orEnded: true });
    const { exit, oom = false, output } = await call.tenant.lifecycle.route(record, generation).remains(process);
    if (output) await call.audit();
    return {
      ...snakeKeys(exit),
      oom,
      output: output ? encodeTails(output) : null,
    };
  },

  async "files.download"(call, input) {
    return opened((await boxForWork(call, input)).files.createReadStream(input.path, { signal: call.signal }));
  },

  async "files.upload"(call, input) {
    await (await boxForWork(call, input)).files.write(input.path, call.carried.body ?? "", {
      mode: input.mode,
      signal: call.signal,
    });
    return {};
  },

  async "keeper.connect"(call, { sandbox, generation }) {
    const { record, workspace } = await findBox(call, sandbox, "use");
    const [{ lifecycle }, { stillMay }] = [call.tenant, call];
    const mayUse = isAtLeast(call.caller.role, "member");
    if (generation === undefined) requireRole(call.caller, "member", "Reaching a box's files");
    // The rights that the keeper was told cannot be taken back, except by hanging up.
    call.stillMay = (caller) => stillMay(caller).then(() => mayUse && requireRole(caller, "member", "Using a box"));
    const keeper = await (generation === undefined ? lifecycle.dialFiles(record) : lifecycle.dial(record, generation));
    if (!keeper) throw new HoldfastError("not_running", `Generation ${generation} of the box has ended.`);
    const grant = { call, record, keeper, mayUse, isWorkspace: !!workspace };
    return { serve: (...ends) => relayKeeper(grant, new Tunnel(...ends)), abandon: () => keeper.destroy() };
  },
};
