// Brings a backup's record of a box up to date, so that nothing old in it stops, reaps or rolls back the box itself.
import { existsSync } from "node:fs";
import type { HomeAccess } from "../../box/home-access.ts";
import { subordinateIdsFor } from "../../box/images/identity.ts";
import { planChange } from "../../box/network/resolve.ts";
import type { BoxSpec } from "../../box/spec.ts";
import type { BoxRecord, Intent } from "../../box/store.ts";
import { makeDisk } from "../../box/volumes/disks.ts";
import { Catalog } from "../../image/store/catalog.ts";
import type { Tenure } from "../../store/tables.ts";
import { DAY_MS } from "../../support/durations.ts";
import { quoted } from "../../support/text.ts";
import type { StorageConfig } from "../config.ts";
import { dueAt } from "../sandboxes/deadlines.ts";
import { NO_LEASE } from "../sandboxes/leases.ts";
import type { Home, Workspace } from "../workspaces/record.ts";
import { nextSetup } from "../workspaces/setup-state.ts";
import { announce, type Presence, takeStanding } from "./keepers.ts";

/** A box that is still here may have been extended since, so its users get this long to do that again. */
const REPRIEVE_MS = DAY_MS;

export interface Revival {
  spec: BoxSpec;
  intent: Intent;
  /** The highest that its keeper has seen, if it runs. */
  term: number;
  notes: string[];
}

export function renewedTenure(old: Tenure, presence: Presence | null, now: number): Partial<Tenure> {
  const soonest = old.pause_at ?? old.expires_at;
  const delay = presence && soonest !== null ? Math.max(0, now + REPRIEVE_MS - soonest) : 0;
  const deadlines = {
    expires_at: old.expires_at && old.expires_at + delay,
    pause_at: old.pause_at ? old.pause_at + delay : null,
    idle_ms: old.idle_ms,
    active_at: now,
    is_busy: presence?.isRunning ? 1 : 0,
  } as const;
  return { ...deadlines, ...NO_LEASE, due_at: dueAt(deadlines), is_unfinished: 0, maker_id: null };
}

async function running(access: HomeAccess, { id, spec, intent: old }: BoxRecord, generation: number): Promise<Revival> {
  // Its client's lease is not known, so it is held by its deadlines alone.
  const intent = { wanted: "up", generation: Math.max(old.generation, generation), detach: true } as const;
  const standing = await takeStanding(access, id);
  if (!standing)
    return { spec, intent, term: 0, notes: ["Its keeper did not answer. If it has no network, restart it."] };
  const { term, revision } = standing;
  if (revision <= (spec.network?.revision ?? 0)) return { spec, intent, term, notes: [] };
  const networked = spec.network ? spec : planChange(access.home, { allow: [] })(spec, true);
  const network = networked.network && { ...networked.network, revision: revision + 1 };
  if (network) await announce(access, id, network);
  const note = "Its policy was changed after the backup, and is the backup's again.";
  return { spec: { ...networked, network }, intent, term, notes: [note] };
}

/** Its next start gives it a fresh root. */
async function lost(access: HomeAccess, { id, spec: old, intent }: BoxRecord): Promise<Revival> {
  const { home, driver } = access;
  const notes = intent.generation > 0 ? ["The files of its root are not in a backup."] : [];
  const spec = { ...old, ids: old.system ? old.ids : subordinateIdsFor(driver, old.user) };
  if (spec.image && !new Catalog(home).record(spec.image.digest))
    notes.push(`Its image ${quoted(spec.image.name)} is not here. Pull it, or make the box anew.`);
  if (spec.limits.disk && !driver.capabilities().manyUsers) {
    spec.limits = { ...spec.limits, disk: null };
    notes.push("Only root can limit its disk, so that limit is gone.");
  }
  const { disk } = driver.storageOf(id, spec).files;
  if (disk && spec.limits.disk && !existsSync(disk)) await makeDisk(access, disk, spec.limits.disk);
  if (intent.generation === 0) return { spec, intent, term: 0, notes };
  // A generation that is wanted and has no state reads as lost, and is the one that boots next.
  return { spec, intent: { wanted: "stopped", generation: intent.generation + 1, detach: true }, term: 0, notes };
}

export async function revive(access: HomeAccess, record: BoxRecord, presence: Presence | null): Promise<Revival> {
  if (!presence) return lost(access, record);
  const [{ spec, intent: old }, { generation, isRunning }] = [record, presence];
  if (isRunning) return running(access, record, generation);
  const intent: Intent = generation > old.generation ? { wanted: "stopped", generation, detach: true } : old;
  return { spec, intent, term: 0, notes: [] };
}

/** For a workspace's root, whose pool may be elsewhere now. */
export function inPool({ pools }: StorageConfig, spec: BoxSpec, orgId: string, home: Home): BoxSpec {
  const pool = home.kind === "volume" && pools.get(home.pool);
  return pool ? { ...spec, volumeHomes: { [home.volume]: `${pool}/${orgId}` } } : spec;
}

/** What changes of a workspace whose root is gone. */
export function onFreshRoot({ driver }: HomeAccess, { setup }: Workspace): Partial<Workspace> {
  const sizes = driver.capabilities().manyUsers ? {} : { homeSize: null, rootSize: null };
  return { setup: nextSetup(setup, { type: "new root" }, Date.now()), ...sizes };
}
