// The boxes of one scope: their records, what is seen of them, and their removal.
import { HoldfastError } from "../api/errors.ts";
import type { NetworkEvent } from "../api/network.ts";
import type { BoxInfo } from "../api/types.ts";
import { ignore, mapLimited, SharedCalls, within } from "../support/async.ts";
import { errnoNameOf, errorMessage, invalid } from "../support/failures.ts";
import { RecentMap } from "../support/recent-map.ts";
import { quoted } from "../support/text.ts";
import type { BoxRef, Found, Named } from "./backend.ts";
import { describe, removedError } from "./describe.ts";
import type { Driver } from "./driver.ts";
import { ANSWER_PATIENCE_MS, type Lookout, MAX_ENDS_KEPT, NEVER_BOOTED, type Sighting } from "./lookout.ts";
import { isAbandoned, withOwner } from "./ownership.ts";
import { type BoxSpec, isBoxName } from "./spec.ts";
import type { BoxRecord, BoxStore, Farewell, Intent, Stored } from "./store.ts";

// An ended keeper goes within milliseconds, unless a reader that has stalled keeps it.
const LEAVING_PATIENCE_MS = 500;
// Each may be some megabytes, and is asked for at once or not at all.
const MAX_JOURNALS_KEPT = 8;
export const BOXES_AT_ONCE = 32;

export function defaultName(id: string): string {
  return `box-${id}`;
}

export class Registry {
  readonly scope: string;
  readonly #store: BoxStore;
  readonly #driver: Driver;
  readonly #lookout: Lookout;
  readonly #warnOf: (error: unknown) => void;
  readonly #erasing = new SharedCalls<void>();
  readonly #farewells = new RecentMap<string, BoxInfo>(MAX_ENDS_KEPT);
  readonly #lastEvents = new RecentMap<string, NetworkEvent[]>(MAX_JOURNALS_KEPT);

  constructor(scope: string, store: BoxStore, driver: Driver, lookout: Lookout, warn: (message: string) => void) {
    this.scope = scope;
    this.#store = store;
    this.#driver = driver;
    this.#lookout = lookout;
    this.#warnOf = (error) => warn(errorMessage(error));
  }

  async add(record: BoxRecord): Promise<void> {
    if (await this.#store.create(record)) return;
    // The name may be held by a box that only waits to be swept away.
    const holder = await this.#store.get(this.scope, record.name);
    if (!(holder && (await this.settle(holder))) && (await this.#store.create(record))) return;
    throw new HoldfastError(
      "already_exists",
      `A box named ${quoted(record.name)} already exists. Use it, remove it, or choose another name.`,
    );
  }

  /** Null once it is gone. Another box may have its name by then. */
  async read(box: Named): Promise<Stored | null> {
    const stored = await this.#store.get(this.scope, box.name);
    return stored?.record.id === box.id ? stored : null;
  }

  async load(box: Named): Promise<Stored> {
    const stored = await this.read(box);
    if (!stored || stored.record.intent.wanted === "removed") throw removedError(box.name);
    return stored;
  }

  async look({ id, intent }: BoxRecord): Promise<Sighting> {
    return intent.generation === 0 ? NEVER_BOOTED : this.#lookout.look(id);
  }

  /** Null if someone else changed the record first. */
  async intend(stored: Stored, intent: Intent): Promise<Stored | null> {
    try {
      return await this.#store.swap(stored, { ...stored.record, intent: withOwner(stored.record.spec, intent) });
    } catch (error) {
      // Stopping and removing are how people get space back, so they must work without any.
      const full = ["ENOSPC", "EDQUOT"].includes(errnoNameOf(error) ?? "");
      if (full && intent.wanted !== "up") return stored;
      throw error;
    }
  }

  async respecify(box: Named, change: (spec: BoxSpec) => BoxSpec): Promise<void> {
    for (;;) {
      const stored = await this.load(box);
      const spec = change(stored.record.spec);
      await this.#driver.admit(spec);
      if (await this.#store.swap(stored, { ...stored.record, spec })) return;
    }
  }

  async find(nameOrId: string): Promise<Found | null> {
    if (!isBoxName(nameOrId)) return null;
    let stored = await this.#store.get(this.scope, nameOrId);
    if (!stored && /^[0-9a-f]{4,12}$/.test(nameOrId)) stored = await this.#findById(nameOrId);
    const info = stored && (await this.settle(stored));
    return stored && info && { ref: stored.record, info };
  }

  async #findById(prefix: string): Promise<Stored | null> {
    const unnamed = await this.#store.get(this.scope, defaultName(prefix));
    if (unnamed?.record.id === prefix) return unnamed;
    const matches = (await this.#all()).filter(({ record }) => record.id.startsWith(prefix));
    if (matches.length > 1) throw invalid(`${matches.length} boxes have an id that starts ${prefix}. Give more of it.`);
    return matches[0] ?? null;
  }

  async #all(onFailure = this.#warnOf): Promise<Stored[]> {
    const all: Stored[] = [];
    let after: string | null = null;
    do {
      const page = await this.#store.page(this.scope, after);
      all.push(...page.items);
      page.failures.forEach(onFailure);
      after = page.next;
    } while (after !== null);
    return all;
  }

  /** Every record, less those that only waited to be swept away. Throws if one cannot be read. */
  async records(): Promise<BoxRecord[]> {
    const all = await this.#all((error) => {
      throw error;
    });
    const mayBeOver = ({ spec, intent }: BoxRecord) => spec.autoRemove || intent.wanted === "removed";
    const kept = await mapLimited(all, BOXES_AT_ONCE, async (stored) =>
      mayBeOver(stored.record) && !(await this.settle(stored)) ? [] : [stored.record],
    );
    return kept.flat();
  }

  /** Oldest first. */
  async list(labels: Record<string, string>): Promise<BoxInfo[]> {
    const wanted = Object.entries(labels);
    const matching = (await this.#all()).filter(({ record }) =>
      wanted.every(([key, value]) => record.spec.labels[key] === value),
    );
    const infos = await mapLimited(matching, BOXES_AT_ONCE, (stored) => this.settle(stored).catch(this.#warnOf));
    return infos.filter((info) => !!info).sort((a, b) => Date.parse(a.createdAt) - Date.parse(b.createdAt));
  }

  /** Finishes whatever a client that died left half done. Null if that was the box's removal. */
  async settle(stored: Stored): Promise<BoxInfo | null> {
    const { record } = stored;
    const { wanted, generation, graceMs = 0 } = record.intent;
    if (wanted === "removed") {
      await this.erase(stored);
      return null;
    }
    const seen = await this.look(record);
    if (isAbandoned(record.intent, seen) && (await this.erase(stored))) return null;
    if (seen.kind === "live" && wanted === "stopped" && seen.generation === generation && !seen.state.reason) {
      await within(ANSWER_PATIENCE_MS, seen.connection.stop(graceMs)).catch(ignore);
    }
    return (await this.sweep(record, seen)) ? null : describe(record, seen);
  }

  /** Whether nothing runs of that generation any more, after a short wait for that. */
  async hasLeft(id: string, generation: number): Promise<boolean> {
    const left = this.#driver.watch(id, generation).then(() => true);
    return (await within(LEAVING_PATIENCE_MS, left)) ?? false;
  }

  /** Removes an autoRemove box that has ended, unless a reader still needs it or it is to start again. */
  async sweep(box: BoxRef, seen: Sighting): Promise<boolean> {
    if (!box.spec.autoRemove || seen.kind !== "ended" || !(await this.hasLeft(box.id, seen.generation))) return false;
    for (;;) {
      const stored = await this.read(box);
      if (!stored) return true;
      if (stored.record.intent.generation > seen.generation && !stored.record.intent.bootFailure) return false;
      const farewell = { info: describe(stored.record, seen), events: await this.#eventsOf(box.id) };
      this.#remember(farewell);
      // Once its removal has begun, its events may be gone, and whoever began that has kept them.
      if (stored.record.intent.wanted !== "removed") await this.#store.farewells?.keep(farewell);
      if (await this.erase(stored)) return true;
    }
  }

  async #eventsOf(id: string): Promise<NetworkEvent[]> {
    const journal = this.#driver.openJournal(id);
    try {
      return await journal.next();
    } finally {
      journal.close();
    }
  }

  #remember({ info, events }: Farewell): void {
    this.#farewells.set(info.id, info);
    if (events.length > 0) this.#lastEvents.set(info.id, events);
  }

  /** Learns what another process has kept of a box that is gone. */
  async recall(box: BoxRef): Promise<void> {
    if (!box.spec.autoRemove || this.#lastEvents.has(box.id)) return;
    const farewell = await this.#store.farewells?.find(box.id);
    if (farewell) this.#remember(farewell);
  }

  /** How a box that is gone ended. An autoRemove box can be swept, by anyone, before its handles have asked. */
  async farewell(box: BoxRef): Promise<BoxInfo> {
    await this.recall(box);
    const heard = box.spec.autoRemove && !this.#farewells.has(box.id) && (await this.#lookout.endHeard(box.id));
    const intent: Intent = { wanted: "removed", generation: 0, detach: box.spec.detach };
    const info = this.#farewells.get(box.id) ?? (heard && describe({ ...box, intent }, heard));
    if (!info) throw removedError(box.name);
    return info;
  }

  /** Those of a box that this client has swept. */
  lastEvents(id: string): NetworkEvent[] | undefined {
    return this.#lastEvents.get(id);
  }

  /** False unless that box's record is damaged. */
  async eraseDamaged(nameOrId: string): Promise<boolean> {
    for (const name of [nameOrId, defaultName(nameOrId)].filter(isBoxName)) {
      if (await this.#store.deleteDamaged?.(this.scope, name, (id) => this.#driver.destroy(id))) return true;
    }
    return false;
  }

  /** False if someone else changed the record first. */
  async erase(stored: Stored): Promise<boolean> {
    const { id, intent } = stored.record;
    const doomed = intent.wanted === "removed" ? stored : await this.intend(stored, { ...intent, wanted: "removed" });
    if (!doomed) return false;
    await this.#erasing.run(id, () => this.#driver.destroy(id).then(() => this.#store.delete(doomed)));
    return true;
  }
}
