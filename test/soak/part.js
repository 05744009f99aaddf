// Runs one part, inside the namespaces that main.js has made. When it exits, the kernel ends all that it has started.
import { lifecycles } from "./lifecycles.js";
import { pool } from "./pool.js";
import { Report } from "./report.js";

if (process.ppid !== 1 || !process.env.HOLDFAST_TEST_NETWORK) throw new Error("Start this with `npm run soak`.");
const [settings, report] = [JSON.parse(process.argv[2]), new Report()];
function conclude(error) {
  if (error) report.fail("the soak can run", error.stack);
  process.stdout.write(`${report}\n`, () => process.exit(report.isClean ? 0 : 1));
}

process.on("uncaughtException", conclude);
await { lifecycles, pool }[settings.part]({ ...settings, report });
conclude();
