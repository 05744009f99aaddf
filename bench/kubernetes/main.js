// What each sandbox costs a gateway in a cluster, as their number grows. Every Pod really runs, on the tests' node.
import { setTimeout } from "node:timers/promises";
import { startCluster } from "../../test/kubernetes/cluster/cluster.js";
import { milliseconds, printHeading, printRow } from "../measure.js";

const SIZES = [100, 1000];
const AT_ONCE = 4;
// So that compiled code is not counted as sandboxes.
const WARM_UP = 40;
const TIMED_STARTS = 40;
const IDLE_MS = 20_000;

async function withBoxes(release, count, work) {
  const runtime = await release.connect();
  let left = count;
  const lane = async () => {
    while (left-- > 0) {
      const box = await runtime.create({ detach: true });
      await box.run(["true"], { check: true });
      await work?.(box);
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, lane)).finally(() => runtime.close());
}

/** A watch that is renewed is no call for any sandbox. */
async function callsDuring(release, work) {
  const before = release.calls().length;
  await work();
  return release.calls().filter((call, index) => index >= before && !call.startsWith("watch")).length;
}

async function measure(release) {
  const whole = await callsDuring(release, () => withBoxes(release, WARM_UP, (box) => box.remove({ force: true })));
  const empty = await release.memory();
  printHeading(
    "Sandboxes",
    "Calls for each start",
    "Processor for each",
    "Calls in 20 s at rest",
    "Live memory for each",
    "RSS in all",
  );
  for (const [index, size] of SIZES.entries()) {
    const added = size - (SIZES[index - 1] ?? 0);
    let processorMs = 0;
    const starting = await callsDuring(release, async () => {
      await withBoxes(release, added - TIMED_STARTS);
      const before = await release.processorTime();
      await withBoxes(release, TIMED_STARTS);
      processorMs = ((await release.processorTime()) - before) / TIMED_STARTS;
    });
    const resting = await callsDuring(release, () => setTimeout(IDLE_MS));
    const { live, rss } = await release.memory();
    const each = `${((live - empty.live) / size / 1024).toFixed(1)} KiB`;
    printRow(
      size,
      (starting / added).toFixed(2),
      milliseconds(processorMs),
      resting,
      each,
      `${(rss / 2 ** 20).toFixed(0)} MiB`,
    );
  }
  const restarting = await callsDuring(release, release.restartGateway);
  console.log(`\nA sandbox's whole life takes ${(whole / WARM_UP).toFixed(2)} calls.`);
  console.log(`A gateway that starts beside ${SIZES.at(-1)} makes ${restarting}, and one watch.`);
}

const stopCluster = await startCluster();
try {
  const { installRelease } = await import("./release.js");
  await measure(await installRelease());
} finally {
  await stopCluster();
}
process.exit();
