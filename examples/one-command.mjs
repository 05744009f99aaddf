// Runs untrusted code in a fresh box, which is gone afterwards.
import { Runtime } from "holdfast";

const runtime = await Runtime.open();

const { stdout } = await runtime.run(["node", "-"], { input: "console.log(6 * 7)", timeoutMs: 30_000, check: true });
console.log(stdout.trim()); // → 42

const runaway = await runtime.run(["sh", "-c", "while :; do :; done"], { timeoutMs: 100 });
console.log(runaway.timedOut); // → true

await runtime.close();
