// What /metrics tells Prometheus. No label has the name of an org or a box.
import { Counter, Gauge, Histogram, Registry } from "prom-client";
import type { Queries } from "../store/tables.ts";

const SECONDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30];

export function openMetrics(database: Queries) {
  const registry = new Registry();
  const named = (name: string, help: string) => ({ name: `holdfast_${name}`, help, registers: [registry] });
  // The library's own set would sample the event loop all the time.
  const sampled = (name: string, help: string, sample: () => number | Promise<number>) =>
    new Gauge({
      ...named(name, help),
      async collect() {
        this.set(await Promise.resolve(sample()).catch(() => Number.NaN));
      },
    });
  const boxes = (test: "is" | "is not") => async () => {
    const query = database.selectFrom("boxes").select(({ fn }) => fn.countAll<number>().as("count"));
    return (await query.where("workspace_id", test, null).executeTakeFirstOrThrow()).count;
  };
  sampled("sandboxes", "Sandboxes, running or not", boxes("is"));
  sampled("workspaces", "Workspaces, running or not", boxes("is not"));
  sampled("resident_memory_bytes", "The gateway's own memory", () => process.memoryUsage.rss());
  sampled("cpu_seconds", "The gateway's own processor time", () => {
    const { user, system } = process.cpuUsage();
    return (user + system) / 1e6;
  });
  return {
    registry,
    requests: new Counter({ ...named("requests_total", "Calls, by their outcome"), labelNames: ["operation", "code"] }),
    seconds: new Histogram({
      ...named("request_seconds", "How long calls take"),
      labelNames: ["operation"],
      buckets: SECONDS,
    }),
    streams: new Gauge(named("streams", "Open WebSockets to keepers")),
    reaped: new Counter({ ...named("reaped_total", "Sandboxes that the reaper has taken"), labelNames: ["cause"] }),
    strays: new Gauge(named("stray_boxes", "Boxes that had no record at the gateway's start")),
  };
}

export type Metrics = ReturnType<typeof openMetrics>;
