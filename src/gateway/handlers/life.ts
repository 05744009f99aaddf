// Starting, stopping and removing sandboxes, and their policies.
import { Readable } from "node:stream";
import { HoldfastError } from "../../api/errors.ts";
import type { Output } from "../../api/operations/all.ts";
import { isUp, notRunningError, stoppingError } from "../../box/describe.ts";
import * as network from "../../box/network/options.ts";
import { BOXES_AT_ONCE } from "../../box/registry.ts";
import type { BoxRecord } from "../../box/store.ts";
import { withRider } from "../../store/boxes.ts";
import { DatabaseFull } from "../../store/sqlite.ts";
import type { Queries } from "../../store/tables.ts";
import { mapLimited } from "../../support/async.ts";
import { errorCode } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import type { Call, Handlers, Under } from "../call.ts";
import { isUnsupervised, UNSUPERVISED } from "../pool/views.ts";
import { touch } from "../sandboxes/activity.ts";
import { findBox, findSandbox, type Target } from "../sandboxes/find.ts";
import { endLease, leaseOf, NO_LEASE } from "../sandboxes/leases.ts";
import { discard } from "../sandboxes/making.ts";
import { boxView } from "../sandboxes/view.ts";
import { warn, withWarnings } from "../warnings.ts";
import { actOn, startWorkspace, stopWorkspace } from "../workspaces/life.ts";
import { allowHosts, updateWorkspace } from "../workspaces/update.ts";

// Under the minute after which many proxies give a silent request up.
const LONGEST_WAIT_MS = 25_000;

/** The call's entry goes with the first change that `work` makes to the box's record. */
export function changing<T>(
  call: Call,
  { row }: Pick<Target, "row">,
  work: () => Promise<T>,
  more?: (queries: Queries, record: BoxRecord) => Promise<void>,
) {
  const write = async (queries: Queries, record: BoxRecord) => {
    await more?.(queries, record);
    if (!call.isAudited) await call.audit(queries);
  };
  return withRider({ onSwap: { id: row.id, write } }, work);
}

interface Boot {
  lease?: string | undefined;
  detach?: boolean | undefined;
  generation?: number | undefined;
}

/** `boot` resolves to the generation. With no lease to tie it to, that is detached. */
async function booting(
  call: Call,
  target: Target,
  { lease, detach }: Boot,
  boot: (options: { detach?: boolean }) => Promise<number>,
) {
  const leasing = leaseOf(call, lease);
  let isLeased = leasing.lease !== null && target.row.lease === leasing.lease;
  const generation = await changing(
    call,
    target,
    () => boot({ detach: lease === undefined ? true : detach }),
    async (queries, { id, intent }) => {
      if (intent.wanted !== "up") return;
      isLeased = !intent.detach;
      await queries
        .updateTable("boxes")
        .set(isLeased ? leasing : NO_LEASE)
        .where("id", "=", id)
        .execute();
      await touch(queries, id);
    },
  );
  return { generation, lease_ms: isLeased ? call.gateway.config.leaseMs : null };
}

/** A request may have waited out a freeze, in which another gateway was asked the same, and has run the job. */
async function refuseIfOvertaken({ gateway, tenant, receivedAt }: Call, record: BoxRecord): Promise<void> {
  const sentAfter = gateway.peers?.stalls.earliestSending(receivedAt);
  if (sentAfter === undefined) return;
  const { status, generation, startedAt } = await tenant.lifecycle.inspect(record);
  if (status !== "stopped" || !startedAt || Date.parse(startedAt) < sentAfter) return;
  throw new HoldfastError(
    "conflict",
    `Box ${quoted(record.name)} has run, as generation ${generation}, while this request waited for a gateway that ` +
      "had stalled. To run it once more, start it again.",
  );
}

export async function startBox(call: Call, target: Target, boot: Boot): Promise<Output<"sandboxes.prepare">> {
  const { record, workspace } = target;
  const { lifecycle } = call.tenant;
  const started = await booting(call, target, boot, async (options) => {
    if (workspace) return startWorkspace(call, workspace.id);
    const meant = boot.generation;
    if (meant === undefined || meant > record.intent.generation + 1) {
      await refuseIfOvertaken(call, record);
      return lifecycle.start(record, options);
    }
    const seen = meant <= record.intent.generation ? await lifecycle.inspect(record) : undefined;
    if (seen && (seen.generation > meant || (seen.status === "stopped" && seen.startedAt))) return meant;
    // One that ended before its command ran leaves that to the next.
    return lifecycle.start(record, { ...options, generation: seen?.status === "stopped" ? undefined : meant });
  });
  // One that is allowed nothing loses nothing.
  if (record.spec.network && (await isUnsupervised(call.gateway, record.id)))
    warn(`Box ${quoted(workspace?.name ?? record.name)} has started. ${UNSUPERVISED}`);
  return started;
}

type Verb = "wait" | "prepare" | "start" | "restart" | "stop" | "kill" | "pause" | "remove";
type Life = `sandboxes.${Verb | "setPolicy" | "allow" | "events"}`;

export const LIFE: Handlers<Life | Under<"leases">> = {
  async "sandboxes.wait"(call, { sandbox }) {
    const target = await findBox(call, sandbox, "see", { orEnded: true });
    const { lifecycle } = call.tenant;
    const patience = new AbortController();
    const timer = setTimeout(() => patience.abort(), LONGEST_WAIT_MS);
    call.signal.addEventListener("abort", () => patience.abort());
    try {
      return await boxView(call.gateway, target, await lifecycle.wait(target.record, patience.signal));
    } catch (error) {
      call.signal.throwIfAborted();
      if (error !== patience.signal.reason) throw error;
      return boxView(call.gateway, target, await lifecycle.inspect(target.record));
    } finally {
      clearTimeout(timer);
    }
  },

  async "sandboxes.prepare"(call, { sandbox, ...boot }) {
    const target = await findSandbox(call, sandbox, "use");
    return booting(call, target, boot, (options) => call.tenant.lifecycle.prepare(target.record, options));
  },

  "sandboxes.start": (call, { sandbox, ...boot }) =>
    withWarnings(async () =>
      startBox(call, await findBox(call, sandbox, "use", { orEnded: boot.generation !== undefined }), boot),
    ),

  async "sandboxes.restart"(call, { sandbox, grace_ms, ...boot }) {
    const target = await findBox(call, sandbox, "use");
    const { record, workspace } = target;
    if (!workspace)
      return booting(call, target, boot, (options) => call.tenant.lifecycle.restart(record, grace_ms, options));
    await stopWorkspace(call, workspace.id, grace_ms);
    return startBox(call, target, {});
  },

  async "sandboxes.stop"(call, { sandbox, grace_ms }) {
    const target = await findBox(call, sandbox, "use", { orEnded: true });
    const { record, workspace } = target;
    if (workspace) return { generation: await stopWorkspace(call, workspace.id, grace_ms) };
    return { generation: await changing(call, target, () => call.tenant.lifecycle.stop(record, grace_ms)) };
  },

  async "sandboxes.kill"(call, { sandbox }) {
    const { record, workspace } = await findBox(call, sandbox, "use");
    if (workspace) await stopWorkspace(call, workspace.id, 0);
    else await call.audit().then(() => call.tenant.lifecycle.kill(record));
    return {};
  },

  async "sandboxes.pause"(call, { sandbox, paused }) {
    const { record } = await findSandbox(call, sandbox, "use");
    const [{ lifecycle }, verb] = [call.tenant, paused ? "pause" : "resume"];
    const info = await lifecycle.inspect(record);
    if (!isUp(info)) throw notRunningError(verb, info);
    call.detail.paused = paused;
    await call.change((queries) => touch(queries, record.id));
    if (!(await lifecycle.setPaused(record, info.generation, paused))) throw stoppingError(record.name, verb);
    return {};
  },

  async "sandboxes.remove"(call, { sandbox, force }) {
    const target = await findSandbox(call, sandbox, "own", { orEnded: true });
    try {
      const { record } = target;
      await changing(call, target, () => call.tenant.lifecycle.remove(record, force));
    } catch (error) {
      const isFull = error instanceof DatabaseFull;
      if (!force || !(isFull || errorCode(error) === "corrupt")) throw error;
      // On a full disk there is room for the entry only once the files have gone.
      if (!isFull) await call.audit();
      await discard(call.gateway, target.row);
      if (isFull) await call.audit();
    }
    return {};
  },

  "sandboxes.setPolicy": (call, { sandbox, policy }) =>
    withWarnings(async () => {
      // Whoever can change the policy can lead the creator's secrets to more of their hosts' paths.
      const target = await findBox(call, sandbox, "own");
      if (target.workspace) await actOn(call, target.workspace.id, (now) => updateWorkspace(call, now, { policy }));
      else await changing(call, target, () => call.tenant.lifecycle.changeNetwork(target.record, { policy }));
      return {};
    }),

  "sandboxes.allow": (call, { sandbox, hosts }) =>
    withWarnings(async () => {
      const target = await findBox(call, sandbox, "own");
      const allow = network.hosts(hosts, "hosts");
      if (target.workspace) await actOn(call, target.workspace.id, (now) => allowHosts(call, now, allow));
      else await changing(call, target, () => call.tenant.lifecycle.changeNetwork(target.record, { allow }));
      return {};
    }),

  async "sandboxes.events"(call, { sandbox, follow }) {
    const { record } = await findBox(call, sandbox, "use", { orEnded: true });
    async function* lines() {
      for await (const event of call.tenant.lifecycle.events(record, follow, call.signal))
        yield `${JSON.stringify(event)}\n`;
      call.signal.throwIfAborted();
    }
    return Readable.from(lines(), { objectMode: false, signal: call.signal });
  },

  async "leases.renew"(call, { lease }) {
    const leasing = leaseOf(call, lease);
    await call.database.updateTable("boxes").set(leasing).where("lease", "=", leasing.lease).execute();
    return { lease_ms: call.gateway.config.leaseMs };
  },

  async "leases.release"(call, { lease, sandbox }) {
    const held = call.database
      .selectFrom("boxes")
      .selectAll()
      .where("lease", "=", leaseOf(call, lease).lease)
      .where("org_id", "=", call.org.id);
    const rows = await (sandbox ? held.where("id", "=", sandbox) : held).execute();
    await mapLimited(rows, 8 * BOXES_AT_ONCE, (row) =>
      endLease(call.gateway, row, (queries) => call.audit(queries, { target: row.name, detail: { id: row.id } })),
    );
    return {};
  },
};
