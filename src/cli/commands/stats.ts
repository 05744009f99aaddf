import type { BoxStats, LimitsInfo } from "../../api/limits.ts";
import type { BoxInfo } from "../../api/types.ts";
import type { Box } from "../../box/box.ts";
import { isUp } from "../../box/describe.ts";
import { sleep } from "../../support/async.ts";
import { errorCode, invalid } from "../../support/failures.ts";
import { formatSize } from "../../support/sizes.ts";
import { findBox, forEachName, LABEL_FILTER, listLabelled, withRuntime } from "../boxes.ts";
import { ANY_NUMBER, defineCommand } from "../command.ts";
import { printJson } from "../report.ts";
import { printTable } from "../table.ts";

// The kernel counts processor time in steps of 10 ms, and shares out a limit in periods of 100.
const SAMPLE_MS = 500;

interface Sample {
  box: Box;
  stats: BoxStats;
  takenAt: number;
}

interface Row extends BoxStats, Pick<BoxInfo, "id" | "name" | "status"> {
  /** 100 is one processor. */
  cpuPercent: number;
  limits: LimitsInfo;
}

async function sample(box: Box): Promise<Sample> {
  return { box, stats: await box.stats(), takenAt: performance.now() };
}

async function rowSince(first: Sample): Promise<Row> {
  const { box, stats, takenAt } = await sample(first.box);
  const { id, name, status, limits } = await box.info();
  const share = Math.max(0, stats.cpuMs - first.stats.cpuMs) / (takenAt - first.takenAt);
  return { id, name, status, cpuPercent: Math.round(100 * share), ...stats, limits };
}

function cells({ id, name, status, cpuPercent, memoryBytes, pids, limits }: Row): string[] {
  const against = (used: number, limit: number | null, show: (count: number) => string) =>
    limit === null ? show(used) : `${show(used)} / ${show(limit)}`;
  const cpu = against(cpuPercent, limits.cpus && Math.round(100 * limits.cpus), (percent) => `${percent}%`);
  return [id, name, status, cpu, against(memoryBytes, limits.memory, formatSize), against(pids, limits.pids, String)];
}

export default defineCommand({
  summary: "Show the processor time, memory and processes that boxes use",
  usage: "[BOX…]",
  flags: { ...LABEL_FILTER, json: { help: "Print them as JSON" } },
  operands: [0, ANY_NUMBER],
  run({ flags, operands }) {
    const named = operands.length > 0;
    if (named && flags.label.length > 0) throw invalid("Name the boxes, or choose them with --label, but not both.");
    return withRuntime(async (runtime) => {
      const names = named ? operands : (await listLabelled(runtime, flags.label)).filter(isUp).map(({ name }) => name);
      const gather = async <T>(from: string[], read: (name: string) => Promise<T>) => {
        const results = new Map<string, T>();
        const status = await forEachName(from, async (name) => {
          try {
            results.set(name, await read(name));
          } catch (error) {
            // One that nobody named may end meanwhile.
            if (named || !["not_running", "not_found"].includes(errorCode(error) ?? "")) throw error;
          }
          return null;
        });
        return { results, status };
      };
      const first = await gather(names, async (name) => sample(await findBox(runtime, name)));
      if (first.results.size > 0) await sleep(SAMPLE_MS);
      const second = await gather([...first.results.keys()], (name) => rowSince(first.results.get(name) as Sample));
      const rows = [...new Set(names)].flatMap((name) => second.results.get(name) ?? []);
      if (flags.json) printJson(rows);
      else printTable(["ID", "NAME", "STATUS", "CPU", "MEMORY", "PROCESSES"], rows.map(cells));
      return first.status || second.status;
    });
  },
});
