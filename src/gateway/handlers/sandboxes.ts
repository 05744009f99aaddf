// Making sandboxes, finding them, and their terms.
import { HoldfastError } from "../../api/errors.ts";
import type { BoxView, Input } from "../../api/operations/all.ts";
import type { BoxInfo } from "../../api/types.ts";
import * as check from "../../box/check.ts";
import { missingError } from "../../box/describe.ts";
import { type ReachRequest, TOOL_PRESETS } from "../../box/network/options.ts";
import { BOXES_AT_ONCE } from "../../box/registry.ts";
import { type BoxSpec, CREATE_OPTIONS, type CreateRequest, FORK_OPTIONS } from "../../box/spec.ts";
import type { BoxRecord } from "../../box/store.ts";
import { duration } from "../../box/terms.ts";
import { labelHash, storedIn } from "../../store/boxes.ts";
import { lockOrg } from "../../store/database.ts";
import { cutPage, rowsFor } from "../../store/pages.ts";
import type { BoxRow, Queries, Tenure } from "../../store/tables.ts";
import { mapLimited } from "../../support/async.ts";
import { camelKeys } from "../../support/casing.ts";
import { isoTime } from "../../support/durations.ts";
import { errorMessage, invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { isAtLeast } from "../access/roles.ts";
import type { Call, Handlers } from "../call.ts";
import { driverFor } from "../orgs/drivers.ts";
import { checkImageName } from "../orgs/images.ts";
import { expiryMs, idleMs } from "../orgs/settings.ts";
import { dueAt, extended } from "../sandboxes/deadlines.ts";
import { findBox, findSandbox, ownOrShared, type Target } from "../sandboxes/find.ts";
import { leaseOf, NO_LEASE } from "../sandboxes/leases.ts";
import { type Making, pulledAsOperator, recordBoxes, requireVolumes } from "../sandboxes/making.ts";
import { boxView, boxViews } from "../sandboxes/view.ts";
import { warn, withWarnings } from "../warnings.ts";
import { refuseHomeVolume } from "../workspaces/homes.ts";
import { WORKSPACE_BOX_PREFIX } from "../workspaces/record.ts";
import { startBox } from "./life.ts";

function targetOf(row: BoxRow): Target {
  return { row, record: storedIn(row).record, workspace: null };
}

async function viewNow({ gateway, tenant }: Call, target: Target): Promise<BoxView> {
  return boxView(gateway, target, await tenant.lifecycle.inspect(target.record));
}

/** With the org's defaults, and nothing that the gateway's own machine would have to supply. */
function requestOf(call: Call, input: Input<"sandboxes.create">): CreateRequest {
  const { org, signal } = call;
  const { lease, start, expiry, idle, on_idle, shared, ...options } = input;
  const { settings } = org;
  const asked = options.presets?.find((name) => TOOL_PRESETS.includes(name.trim().toLowerCase()));
  if (asked)
    throw invalid(`The preset ${quoted(asked)} comes from a client's own configuration. List its hosts in allow.`);
  if (options.detach === false && lease === undefined) throw invalid("A sandbox that is not detached needs a lease.");
  for (const { volume } of options.mounts ?? []) refuseHomeVolume(org, volume);
  const whole = {
    ...camelKeys(options),
    image: checkImageName(options.image ?? settings.image),
    driver: driverFor(call, options.driver),
    limits: { ...settings.limits, ...options.limits },
    policy: options.policy ?? settings.policy ?? undefined,
    detach: options.detach ?? lease === undefined,
    signal,
  };
  return check.checkOptions(whole, CREATE_OPTIONS);
}

/** Commands take a workspace's name as they do a sandbox's, so no sandbox has one of those. */
async function checkName(call: Call, queries: Queries, { id, name }: BoxRecord): Promise<void> {
  if (name.startsWith(WORKSPACE_BOX_PREFIX))
    throw invalid(`Names that start ${quoted(WORKSPACE_BOX_PREFIX)} are reserved. Choose another.`);
  if (name.endsWith(id)) return;
  await lockOrg(queries, call.org.id);
  const workspace = queries
    .selectFrom("workspaces")
    .select("id")
    .where("org_id", "=", call.org.id)
    .where("name", "=", name);
  if (await workspace.executeTakeFirst())
    throw new HoldfastError("already_exists", `A workspace is named ${quoted(name)}. Choose another name.`);
}

/** One that is to go when it ends, and has yet to start, goes with its client too. */
function firstLease(call: Call, { spec }: BoxRecord, lease: string | undefined) {
  return spec.autoRemove && !spec.detach ? leaseOf(call, lease) : NO_LEASE;
}

function auditCreation(call: Call, queries: Queries, { id, name, spec }: BoxRecord): Promise<void> {
  return call.audit(queries, {
    target: name,
    detail: { id, image: spec.image?.name ?? "system", origin: call.detail.id },
  });
}

/** What a face adds to a create. */
export interface Additions extends Making {
  /** The request as it came, by which one that is sent again is known. */
  asked: object;
  /** In place of the org's policy. */
  reach: ReachRequest;
  adjust(spec: BoxSpec): BoxSpec;
}

export async function createSandbox(call: Call, input: Input<"sandboxes.create">, more?: Additions): Promise<BoxRow> {
  const { settings } = call.org;
  const request = { ...requestOf(call, input), ...(more && { policy: undefined, reach: more.reach }) };
  const lifeMs = expiryMs(input.expiry ?? settings.sandbox_expiry, "expiry");
  const terms: Partial<Tenure> = {
    idle_ms: idleMs(input.idle ?? settings.sandbox_idle, "idle"),
    on_idle: input.on_idle ?? "remove",
    is_shared: input.shared ? 1 : 0,
  };
  call.target = request.name ?? null;
  const again = async (id: string) => (await findSandbox(call, id, "use")).row;
  return call.once(more?.asked ?? input, again, async (claim) => {
    await requireVolumes(call, request);
    const pulled = await pulledAsOperator(call, request, input.image !== undefined || call.org.hasOperatorsImage);
    const making = {
      terms: (record: BoxRecord) => ({
        ...terms,
        expires_at: Date.now() + lifeMs,
        ...firstLease(call, record, input.lease),
        ...more?.terms(record),
      }),
      afterwards: more?.afterwards,
      async alongside(queries: Queries, record: BoxRecord) {
        await checkName(call, queries, record);
        await claim(queries, record.id);
        await auditCreation(call, queries, record);
      },
    };
    const make = async () => [await call.tenant.lifecycle.contents.create(pulled, more?.adjust)];
    const [row] = await recordBoxes(call, making, make);
    if (!row) throw missingError(request.name ?? "that was just made");
    return row;
  });
}

export async function forkSandbox(
  call: Call,
  { sandbox, forks, lease }: Input<"sandboxes.fork">,
  more?: Making,
): Promise<BoxRow[]> {
  const { row, record: origin } = await findSandbox(call, sandbox, "use");
  // A fork's owner sets its policy, and could lead the secrets that it inherits anywhere.
  const { secrets = [], inference } = origin.spec.network ?? {};
  if (secrets.length > 0 || inference) await findSandbox(call, row.id, "own");
  const requests = forks.map((fork) =>
    check.checkOptions({ ...camelKeys(fork), ...(!lease && { detach: true }) }, FORK_OPTIONS),
  );
  const expires_at = Date.now() + expiryMs(call.org.settings.sandbox_expiry, "sandbox_expiry");
  const making = {
    terms: (record: BoxRecord) => ({
      expires_at,
      idle_ms: row.idle_ms,
      on_idle: row.on_idle,
      ...firstLease(call, record, lease),
      ...more?.terms(record),
    }),
    afterwards: more?.afterwards,
    alongside: (queries: Queries, record: BoxRecord) =>
      checkName(call, queries, record).then(() => auditCreation(call, queries, record)),
  };
  return recordBoxes(call, making, () => call.tenant.lifecycle.contents.fork(origin, requests, call.signal));
}

/** Each is one walk along an index, of a page's length. Only further labels can make it longer. */
async function listRows(
  { database, org, caller }: Call,
  { label, ...paging }: Input<"sandboxes.list">,
): Promise<BoxRow[]> {
  const [first, ...others] = label.map((pair) => {
    const [, key, value = ""] = /^([^=]+)=(.*)$/s.exec(pair) ?? [];
    if (key === undefined) throw invalid("A label to look for is KEY=VALUE.");
    return labelHash(key, value);
  });
  const seesAll = isAtLeast(caller.role, "admin");
  let sandboxes = database
    .selectFrom("boxes")
    .selectAll("boxes")
    .where("workspace_id", "is", null)
    .where("is_unfinished", "=", 0);
  for (const hash of others) {
    sandboxes = sandboxes.where(({ exists, selectFrom }) =>
      exists(
        selectFrom("labels as other")
          .select("other.hash")
          .whereRef("other.box_id", "=", "boxes.id")
          .where("other.hash", "=", hash),
      ),
    );
  }
  if (first) {
    const labelled = sandboxes
      .innerJoin("labels", "labels.box_id", "boxes.id")
      .where("labels.org_id", "=", org.id)
      .where("hash", "=", first);
    const seen = seesAll ? labelled : labelled.where(ownOrShared(caller));
    return rowsFor(seen, paging, { column: "labels.position" });
  }
  const all = sandboxes.where("org_id", "=", org.id);
  const walks = seesAll ? [all] : [all.where("creator_id", "=", caller.holderId), all.where("is_shared", "=", 1)];
  const rows = (await Promise.all(walks.map((walk) => rowsFor(walk, paging)))).flat();
  return [...new Map(rows.map((row) => [row.id, row])).values()].sort((a, b) => (a.position < b.position ? -1 : 1));
}

export const SANDBOXES: Handlers<`sandboxes.${"create" | "list" | "get" | "share" | "extend" | "fork"}`> = {
  "sandboxes.create": (call, input) =>
    withWarnings(async () => {
      const target = targetOf(await createSandbox(call, input));
      [call.target, call.detail] = [target.row.name, { id: target.row.id }];
      // If the key has been used, its job may have run already, and must not again.
      const started = input.start ? await startBox(call, target, { lease: input.lease, generation: 1 }) : undefined;
      const lease_ms = started?.lease_ms ?? (target.row.lease ? call.gateway.config.leaseMs : null);
      return { ...(await viewNow(call, target)), lease_ms };
    }),

  "sandboxes.list": (call, input) =>
    withWarnings(async () => {
      const { rows, next } = cutPage(await listRows(call, input), input.limit);
      const seen = await mapLimited(rows, BOXES_AT_ONCE, async (row): Promise<[Target, BoxInfo][]> => {
        try {
          const stored = storedIn(row);
          const info = await call.tenant.lifecycle.settle(stored);
          return info ? [[{ row, record: stored.record, workspace: null }, info]] : [];
        } catch (error) {
          warn(errorMessage(error));
          return [];
        }
      });
      return { items: await boxViews(call.gateway, seen.flat()), next };
    }),

  async "sandboxes.get"(call, { sandbox, ended }) {
    const target = await findBox(call, sandbox, "see", { orEnded: ended });
    if (ended) return viewNow(call, target);
    const info = await call.tenant.lifecycle.settle(storedIn(target.row));
    if (!info) throw missingError(sandbox);
    return boxView(call.gateway, target, info);
  },

  async "sandboxes.share"(call, { sandbox, shared }) {
    const target = await findSandbox(call, sandbox, "own");
    target.row.is_shared = shared ? 1 : 0;
    call.detail.shared = shared;
    await call.change((queries) =>
      queries.updateTable("boxes").set({ is_shared: target.row.is_shared }).where("id", "=", target.row.id).execute(),
    );
    await call.gateway.watches.recheck(call.org.id);
    return viewNow(call, target);
  },

  async "sandboxes.extend"(call, { sandbox, by }) {
    const {
      row: { id },
    } = await findSandbox(call, sandbox, "use");
    const byMs = typeof by === "number" ? Math.ceil(by) : by.trim().startsWith("-") ? -1 : duration(by, "by");
    const row = await call.change(async (queries) => {
      // An update, so that the row is held from here.
      const held = await queries
        .updateTable("boxes")
        .set({ id })
        .where("id", "=", id)
        .returningAll()
        .executeTakeFirst();
      if (!held?.expires_at || storedIn(held).record.intent.wanted === "removed") throw missingError(sandbox);
      const expires_at = extended(held.expires_at, byMs, Date.now());
      const times = { expires_at, due_at: dueAt({ ...held, expires_at }) };
      await queries.updateTable("boxes").set(times).where("id", "=", id).execute();
      call.detail.expires_at = isoTime(expires_at);
      return { ...held, ...times };
    });
    return viewNow(call, targetOf(row));
  },

  async "sandboxes.fork"(call, input) {
    const rows = await forkSandbox(call, input);
    const items = await mapLimited(rows, BOXES_AT_ONCE, (made) => viewNow(call, targetOf(made)));
    return { items, lease_ms: rows.some((made) => made.lease) ? call.gateway.config.leaseMs : null };
  },
};
