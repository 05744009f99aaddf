// Resuming a sandbox, because its client has connected or because traffic has come for it.
import type { BoxInfo } from "../../api/types.ts";
import { stoppingError } from "../../box/describe.ts";
import { transact } from "../../store/database.ts";
import type { Queries } from "../../store/tables.ts";
import { MINUTE_MS } from "../../support/durations.ts";
import { errorCode } from "../../support/failures.ts";
import type { Gateway } from "../gateway.ts";
import { inTurn, setTimes } from "../sandboxes/pausing.ts";
import { SandboxGone } from "./failures.ts";
import { look, type Sandbox, timingOutAt } from "./sandbox.ts";
import { furnish } from "./user.ts";

// As on E2B. With a shorter time, the request that woke it might not be over when it is paused again.
const LEAST_WAKING_MS = 5 * MINUTE_MS;

/**
 * In its turn, for one that is not running. Its deadline comes last: a gateway that died between the two would otherwise
 * have a paused sandbox removed for it.
 */
export async function resume(
  gateway: Gateway,
  sandbox: Sandbox,
  { status, generation }: BoxInfo,
  { timeoutMs, reboots = false }: { timeoutMs: number; reboots?: boolean },
): Promise<void> {
  const { row, record, terms } = sandbox;
  const { lifecycle } = gateway.tenants.of(row.org_id);
  if (status !== "paused") {
    const booted = await lifecycle.start(record, { detach: true });
    if (status === "created") await furnish(gateway, sandbox, booted);
  } else if (reboots) await lifecycle.restart(record, 0, { detach: true });
  else if (!(await lifecycle.setPaused(record, generation, false))) throw stoppingError(row.name, "resume");
  await transact(gateway.database, (queries) => setTimes(queries, row, timingOutAt(terms, Date.now() + timeoutMs)));
}

/** For a call into it. Resolves to the generation that is running. With `note`, for the audit log, it may be woken. */
export async function awake(
  gateway: Gateway,
  sandbox: Sandbox,
  note: ((queries: Queries) => Promise<unknown>) | null,
): Promise<number> {
  const { row, terms } = sandbox;
  const wake = async () => {
    const info = await look(gateway, sandbox);
    if (info.status !== "paused") return info;
    await note?.(gateway.database);
    await resume(gateway, sandbox, info, { timeoutMs: Math.max(terms.timeoutMs, LEAST_WAKING_MS) });
    return look(gateway, sandbox);
  };
  try {
    const seen = await look(gateway, sandbox);
    const info = note && terms.autoResume && seen.status === "paused" ? await inTurn(gateway, row.id, wake) : seen;
    if (info.status === "running") return info.generation;
  } catch (error) {
    throw errorCode(error) === "not_found" ? new SandboxGone(row.id) : error;
  }
  throw new SandboxGone(row.id, true);
}
