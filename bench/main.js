// Measures as the user who runs it. Arguments choose cases by key.
import { gatewayCases, measureIdleGateway } from "./gateway.js";
import { headlessCases } from "./headless.js";
import { measureHosts } from "./hosts/links.js";
import { measurePage } from "./hosts/page.js";
import { measureIdle } from "./idle.js";
import { imageCases } from "./images.js";
import { isChosen, median, milliseconds, percentile, printHeading, printRow, withRuntime } from "./measure.js";
import { measureIdlePool, measureTakeovers } from "./pool/cases.js";
import { reviewCases } from "./review.js";
import { SPEED_CASES } from "./speed.js";
import { measureIdleMachines, vmCases } from "./vm.js";

await withRuntime(async (runtime, folder) => {
  const cases = [
    ...SPEED_CASES,
    ...imageCases(folder),
    ...reviewCases(folder),
    ...headlessCases(folder),
    ...gatewayCases(folder),
    ...(process.arch === "x64" ? vmCases(folder) : []),
  ].filter(({ key }) => isChosen(key));
  const notes = [];
  if (cases.length > 0) printHeading("Work", "Holdfast", "Peer", "Time ratio", "At the 90th percentile", "Target");
  for (const { work, peer, atMost, measure } of cases) {
    const times = await measure(runtime);
    const [ratio, tailRatio] = [50, 90].map((rank) => percentile(times.ours, rank) / percentile(times.peer, rank));
    printRow(
      work,
      milliseconds(median(times.ours)),
      `${milliseconds(median(times.peer))}, ${peer}`,
      ratio.toFixed(2),
      tailRatio.toFixed(2),
      atMost ? `${atMost.toFixed(1)}, ${ratio <= atMost ? "met" : "missed"}` : "see below",
    );
    if (times.note) notes.push(times.note);
  }
  if (isChosen("idle")) notes.push(...(await measureIdle(runtime)));
  if (isChosen("vm-idle") && process.arch === "x64") notes.push(await measureIdleMachines(runtime));
  if (isChosen("gateway-idle")) notes.push(await measureIdleGateway(folder));
  if (isChosen("pool")) notes.push(await measureTakeovers(folder));
  if (isChosen("pool-idle")) notes.push(...(await measureIdlePool(folder)));
  if (isChosen("hosts")) notes.push(...(await measureHosts(folder)));
  if (isChosen("workbench")) notes.push(...(await measurePage(folder)));
  if (notes.length > 0) console.log(`\n${notes.join("\n")}`);
});
