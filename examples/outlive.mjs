// Starts a job that outlives its runtime, and picks it up from another. That could be another process, days later.
import { text } from "node:stream/consumers";
import { Runtime } from "holdfast";

const first = await Runtime.open();
const job = await first.create({ cmd: ["sh", "-c", "sleep 1; echo done; exit 9"], detach: true });
await job.start();
await first.close();

const second = await Runtime.open();
const adopted = await second.get(job.id);
const logs = await adopted.logs({ follow: true });
console.log((await text(logs.stdout)).trim()); // → done
console.log((await adopted.wait()).exitCode); // → 9

await adopted.remove();
await second.close();
