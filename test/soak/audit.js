// The end of a part: nothing may be left, and memory must be flat.
import { setTimeout } from "node:timers/promises";

// A client's lease, a gateway's lease and an idle connection all end well within this.
const PATIENCE_MS = 90_000;
const LOOK_AGAIN_MS = 250;
const MIB = 2 ** 20;
// Up to half of this is a runtime's bounded caches, which take some thousands of its own boxes to fill.
const MAX_GROWTH_BYTES = 4 * MIB;

/** `prompt` is what any user would do sooner or later, such as to list the boxes. */
export async function auditLeaks(report, kinds, prompt) {
  const look = () => Object.entries(kinds).flatMap(([kind, { find }]) => find().map((leak) => ({ kind, leak })));
  let leaks;
  for (const deadline = Date.now() + PATIENCE_MS; ; await setTimeout(LOOK_AGAIN_MS)) {
    await prompt();
    leaks = look();
    if (leaks.length === 0 || Date.now() > deadline) break;
  }
  for (const { kind, leak } of leaks) report.fail(`no ${kind} is leaked`, leak);

  for (const [kind, { find, plant }] of Object.entries(kinds)) {
    const known = find();
    const uproot = await plant();
    const isSeen = find().some((leak) => !known.includes(leak));
    await uproot();
    report.count("leaks", kind, leaks.filter((leak) => leak.kind === kind).length);
    report.count("planted and seen", kind, Number(isSeen));
    if (!isSeen) report.fail("the audit sees what is planted", kind);
  }
}

export function auditMemory(report, name, early, late) {
  const span = (key) => `${(early[key] / MIB).toFixed(1)} to ${(late[key] / MIB).toFixed(1)} MiB`;
  report.note(`memory, ${name}`, `live ${span("live")}, resident ${span("rss")}`);
  if (late.live - early.live > MAX_GROWTH_BYTES) report.fail("memory is flat", `${name}: ${span("live")}`);
}
