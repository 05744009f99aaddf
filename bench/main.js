// Measures as the user who runs it. Arguments choose cases by key.
import * as fs from "node:fs";
import { cpus, release, tmpdir } from "node:os";
import { join } from "node:path";
import { Runtime } from "holdfast";
import { measureIdle } from "./idle.js";
import { median, percentile } from "./measure.js";
import { SPEED_CASES } from "./speed.js";

const chosen = (key) => process.argv.length <= 2 || process.argv.includes(key);
const row = (...cells) => console.log(`| ${cells.join(" | ")} |`);
const ms = (time) => `${time.toFixed(time < 100 ? 2 : 0)} ms`;

process.env.HOLDFAST_HOME = fs.mkdtempSync(join(tmpdir(), "holdfast-bench-"));
const runtime = await Runtime.open();
try {
  const who = process.geteuid() === 0 ? "root" : "an ordinary user";
  console.log(`\nAs ${who}: ${cpus().length} x ${cpus()[0].model}, Linux ${release()}, Node ${process.version}\n`);
  row("Work", "Holdfast", "Peer", "Time ratio", "At the 90th percentile", "Target");
  row("---", "---", "---", "---", "---", "---");
  for (const { work, peer, atMost, measure } of SPEED_CASES.filter(({ key }) => chosen(key))) {
    const times = await measure(runtime);
    const [ratio, tailRatio] = [50, 90].map((rank) => percentile(times.ours, rank) / percentile(times.peer, rank));
    row(
      work,
      ms(median(times.ours)),
      `${ms(median(times.peer))}, ${peer}`,
      ratio.toFixed(2),
      tailRatio.toFixed(2),
      `${atMost.toFixed(1)}, ${ratio <= atMost ? "met" : "missed"}`,
    );
  }
  if (chosen("idle")) console.log(`\n${(await measureIdle(runtime)).join("\n")}`);
} finally {
  await runtime.close();
  fs.rmSync(process.env.HOLDFAST_HOME, { recursive: true });
}
