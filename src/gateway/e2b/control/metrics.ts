// What sandboxes use. One is measured when it is asked about and for a while after, so that the others cost nothing.
import type { BoxRecord } from "../../../box/store.ts";
import { openFiles } from "../../../keeper/files/session.ts";
import { ignore, mapLimited, within } from "../../../support/async.ts";
import { isoTime, MINUTE_MS, SECOND_MS } from "../../../support/durations.ts";
import { RecentMap } from "../../../support/recent-map.ts";
import type { Call } from "../../call.ts";
import type { Gateway } from "../../gateway.ts";
import { findOwn } from "../sandbox.ts";
import { filesWorker } from "../user.ts";
import { METRICS_QUERY } from "./requests.ts";
import type { Asked, Reply } from "./route.ts";
import { sizeOf } from "./views.ts";

const EVERY_MS = 5 * SECOND_MS;
const FOLLOWED_FOR_MS = 10 * MINUTE_MS;
const MAX_FOLLOWED = 256;
// An hour's.
const MAX_SAMPLES = 720;
const AT_ONCE = 4;

interface Sample {
  timestamp: string;
  timestampUnix: number;
  cpuCount: number;
  cpuUsedPct: number;
  memUsed: number;
  memTotal: number;
  memCache: number;
  diskUsed: number;
  diskTotal: number;
}

interface Meter {
  record: BoxRecord;
  askedAt: number;
  samples: Sample[];
  /** The last reading, which the next one's share of the processor is worked out from. */
  last?: { generation: number; timeMs: number; cpuMs: number };
}

export class Meters {
  readonly #gateway: Gateway;
  readonly #meters = new RecentMap<string, Meter>(MAX_FOLLOWED);
  #timer: NodeJS.Timeout | undefined;

  constructor(gateway: Gateway) {
    this.#gateway = gateway;
  }

  async samplesOf(record: BoxRecord): Promise<Sample[]> {
    const meter = this.#meters.get(record.id) ?? { record, askedAt: 0, samples: [] };
    meter.askedAt = Date.now();
    this.#meters.set(record.id, meter);
    this.#schedule();
    await within(EVERY_MS, this.#measure(meter));
    return meter.samples;
  }

  #schedule(): void {
    if (this.#meters.size > 0) this.#timer ??= setTimeout(() => void this.#round(), EVERY_MS).unref();
  }

  async #round(): Promise<void> {
    for (const [id, { askedAt }] of this.#meters) if (Date.now() - askedAt > FOLLOWED_FOR_MS) this.#meters.delete(id);
    await mapLimited([...this.#meters.values()], AT_ONCE, (meter) =>
      within(EVERY_MS, this.#measure(meter)).catch(ignore),
    );
    this.#timer = undefined;
    if (!this.#gateway.closing.aborted) this.#schedule();
  }

  /** At most once in each second of the clock. */
  async #measure(meter: Meter): Promise<void> {
    const { record, samples } = meter;
    const isMeasured = (timeMs: number) => samples.at(-1)?.timestampUnix === Math.floor(timeMs / SECOND_MS);
    if (isMeasured(Date.now())) return;
    const tenant = this.#gateway.tenants.of(record.scope);
    const { status, generation, startedAt } = await tenant.lifecycle.inspect(record);
    if (status !== "running") return;
    const { memoryBytes, cpuMs } = await tenant.handle(record).stats();
    const session = openFiles(tenant.lifecycle.route(record, generation), filesWorker(tenant, record.spec));
    const disk = await within(EVERY_MS, session.space("/")).finally(() => session.close());

    const [timeMs, size] = [Date.now(), sizeOf(record.spec)];
    if (!disk || isMeasured(timeMs)) return;
    const before =
      meter.last?.generation === generation ? meter.last : { timeMs: Date.parse(startedAt ?? ""), cpuMs: 0 };
    const share = (cpuMs - before.cpuMs) / Math.max(1, timeMs - before.timeMs) / size.cpuCount;
    const timestampUnix = Math.floor(timeMs / SECOND_MS);
    meter.last = { generation, timeMs, cpuMs };
    samples.push({
      timestamp: isoTime(timestampUnix * SECOND_MS),
      timestampUnix,
      cpuCount: size.cpuCount,
      cpuUsedPct: Math.round(Math.min(1, share || 0) * 10_000) / 100,
      memUsed: memoryBytes,
      memTotal: size.memoryBytes,
      memCache: 0,
      diskUsed: disk.totalBytes - disk.freeBytes,
      diskTotal: disk.totalBytes,
    });
    if (samples.length > MAX_SAMPLES) samples.shift();
  }
}

export async function getMetrics(call: Call, { id, read, meters }: Asked): Promise<Reply> {
  const { start, end = Number.POSITIVE_INFINITY } = await read(METRICS_QUERY);
  const samples = await meters.samplesOf((await findOwn(call, id, "use")).record);
  return { status: 200, body: samples.filter(({ timestampUnix }) => timestampUnix >= start && timestampUnix <= end) };
}
