// The pool, for Prometheus. It is read from the database, so every gateway tells the same.
import { Counter, Gauge, type Registry } from "prom-client";
import { STANDINGS } from "../../api/operations/pool.ts";
import { ignore, SharedCalls } from "../../support/async.ts";
import type { Pool } from "./pool.ts";
import { membersView, takeoverCounts } from "./views.ts";

type View = Awaited<ReturnType<typeof membersView>>;

export function addPoolMetrics(registry: Registry, pool: Pool): void {
  const reading = new SharedCalls<View>();
  const named = (name: string, help: string) => ({ name: `holdfast_pool_${name}`, help, registers: [registry] });
  const gauge = (name: string, help: string, labelNames: string[], fill: (gauge: Gauge, view: View) => void) =>
    new Gauge({
      ...named(name, help),
      labelNames,
      async collect() {
        const view = await reading.run("", () => membersView(pool)).catch(ignore);
        this.reset();
        if (view) fill(this, view);
        else if (labelNames.length === 0) this.set(Number.NaN);
      },
    });
  gauge("members", "Supervisors, by their state", ["state"], (gauge, { members }) => {
    for (const state of STANDINGS) gauge.set({ state }, members.filter((member) => member.state === state).length);
  });
  gauge("member_routes", "Routes that each supervisor owns", ["member"], (gauge, { members }) => {
    for (const { name, routes } of members) gauge.inc({ member: name }, routes);
  });
  gauge("routes", "Running boxes", [], (gauge, { routes }) => gauge.set(routes));
  gauge("unsupervised_routes", "Those that have no supervisor", [], (gauge, view) => gauge.set(view.unsupervised));
  new Counter({
    ...named("takeovers_total", "Routes that have moved, by any gateway's doing"),
    labelNames: ["cause"],
    async collect() {
      const counts = await takeoverCounts(pool).catch(ignore);
      this.reset();
      for (const [cause, count] of Object.entries(counts ?? {})) this.inc({ cause }, count);
    },
  });
}
