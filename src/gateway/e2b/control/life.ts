// Connecting, pausing, killing and timeouts.
import { HoldfastError } from "../../../api/errors.ts";
import { transact } from "../../../store/database.ts";
import { ignore } from "../../../support/async.ts";
import { isoTime } from "../../../support/durations.ts";
import type { Call } from "../../call.ts";
import { LIFE } from "../../handlers/life.ts";
import { inTurn, pause, pausedNow, pausingAt, setTimes } from "../../sandboxes/pausing.ts";
import { deadlineOf, findOwn, look, type Sandbox, stateOf, timingOutAt } from "../sandbox.ts";
import { resume } from "../waking.ts";
import { CONNECT, PAUSE, TIMEOUT } from "./requests.ts";
import { type Asked, DONE, type Reply } from "./route.ts";
import { accessView, recordGrant } from "./views.ts";

export function podKeepsNoFiles(): HoldfastError {
  return new HoldfastError("unsupported", "A Pod's files go with its processes. Pause it with its memory.");
}

export async function requireRunning({ gateway }: Call, sandbox: Sandbox, verb: string): Promise<void> {
  if (stateOf(await look(gateway, sandbox)) === "running") return;
  throw new HoldfastError("conflict", `Cannot ${verb} sandbox ${sandbox.row.id}: it is paused. Connect to it first.`);
}

async function takingTurn(call: Call, id: string, work: (sandbox: Sandbox) => Promise<Reply>): Promise<Reply> {
  const sandbox = await findOwn(call, id, "use");
  return inTurn(call.gateway, id, (row) => work({ ...sandbox, row }));
}

export async function connect(call: Call, { id, read }: Asked): Promise<Reply> {
  const { timeout: timeoutMs, memory } = await read(CONNECT);
  return takingTurn(call, id, async (sandbox) => {
    const { row, terms } = sandbox;
    const info = await look(call.gateway, sandbox);
    const [isRunning, reboots, deadline] = [info.status === "running", memory === false, Date.now() + timeoutMs];
    if (!isRunning && reboots && call.gateway.cluster) throw podKeepsNoFiles();
    call.detail.resumed = !isRunning;
    await call.change(async (queries) => {
      await recordGrant(queries, call, id);
      if (isRunning && deadline > deadlineOf(row)) await setTimes(queries, row, timingOutAt(terms, deadline));
    });
    if (!isRunning) await resume(call.gateway, sandbox, info, { timeoutMs, reboots });
    return { status: isRunning ? 200 : 201, body: accessView(call, sandbox) };
  });
}

export async function setTimeout(call: Call, { id, read }: Asked): Promise<Reply> {
  const { timeout } = await read(TIMEOUT);
  return takingTurn(call, id, async (sandbox) => {
    // A paused one would be removed at that time, by a client that meant only to keep it alive.
    if (stateOf(await look(call.gateway, sandbox)) !== "running")
      throw new HoldfastError("not_found", `Sandbox ${id} is paused, and has no timeout. Connect to it with one.`);
    const deadline = Date.now() + timeout;
    call.detail.ends_at = isoTime(deadline);
    await call.change((queries) => setTimes(queries, sandbox.row, timingOutAt(sandbox.terms, deadline)));
    return DONE;
  });
}

export async function pauseNow(call: Call, { id, read }: Asked): Promise<Reply> {
  const { gateway, database } = call;
  const keeps = (await read(PAUSE)).memory === false ? "files" : "memory";
  if (keeps === "files" && gateway.cluster) throw podKeepsNoFiles();
  return takingTurn(call, id, async (sandbox) => {
    const { row } = sandbox;
    const isRunning = async () => stateOf(await look(gateway, sandbox)) === "running";
    const wasRunning = await isRunning();
    Object.assign(call.detail, { paused: true, keeps });
    // One that something else has paused or stopped is kept from here on too, as its client will take it to be.
    await call.change((queries) => setTimes(queries, row, wasRunning ? pausingAt(Date.now(), keeps) : pausedNow()));
    if (!wasRunning) return { status: 409, body: { code: 409, message: `Sandbox ${id} is paused already.` } };
    try {
      await pause(gateway, row, keeps);
    } catch (error) {
      const { expires_at, pause_at, pause_keeps } = row;
      const restore = () =>
        transact(database, (queries) => setTimes(queries, row, { expires_at, pause_at, pause_keeps }));
      await isRunning()
        .then((isStill) => (isStill ? restore() : undefined))
        .catch(ignore);
      throw error;
    }
    return DONE;
  });
}

export async function kill(call: Call, { id }: Asked): Promise<Reply> {
  await findOwn(call, id, "own");
  await LIFE["sandboxes.remove"](call, { sandbox: id, force: true });
  return DONE;
}
