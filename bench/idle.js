// What boxes cost while they do nothing, and whether a thousand of them slow the next.
import * as fs from "node:fs";
import { setTimeout } from "node:timers/promises";
import { median, runProgram, timed } from "./measure.js";

const BOXES = 1000;
const WATCH_MS = 5000;

export function field(pid, file, name) {
  return Number(new RegExp(`^${name}:\\s+(\\d+)`, "m").exec(fs.readFileSync(`/proc/${pid}/${file}`, "utf8"))[1]);
}

async function halvesOf(box) {
  const { pid } = await box.info();
  return [pid, field(pid, "status", "PPid")];
}

// Only root may read the PSS of a keeper, which is not dumpable. RSS is never less.
const MEMORY = process.geteuid() === 0 ? ["smaps_rollup", "Pss"] : ["status", "VmRSS"];

function sum(pids, file, name) {
  return pids.reduce((total, pid) => total + field(pid, file, name), 0);
}

function switches(pids) {
  return sum(pids, "status", "voluntary_ctxt_switches") + sum(pids, "status", "nonvoluntary_ctxt_switches");
}

export async function measureIdle(runtime) {
  const [boxes, starts, spawns] = [[], [], []];
  let aloneKib;
  while (boxes.length < BOXES) {
    const box = await runtime.create({ autoRemove: true });
    starts.push(await timed(() => box.start()));
    spawns.push(await timed(() => runProgram(["/bin/true"])));
    boxes.push(box);
    aloneKib ??= sum(await halvesOf(box), ...MEMORY);
  }
  const pids = [];
  for (const box of boxes) pids.push(...(await halvesOf(box)));

  await setTimeout(500); // for the last of those questions to be over
  const before = switches(pids);
  await setTimeout(WATCH_MS);
  const wakeUps = switches(pids) - before;

  const ends = (times) =>
    [times.slice(0, 100), times.slice(-100)].map((part) => `${median(part).toFixed(1)} ms`).join(" → ");
  const measure = MEMORY[1] === "Pss" ? "PSS" : "RSS";
  return [
    `Idle box: ${aloneKib} KiB ${measure} alone, ${Math.round(sum(pids, ...MEMORY) / BOXES)} KiB each among ${BOXES} (target: 1024).`,
    `Wake-ups of ${BOXES} idle boxes in ${WATCH_MS / 1000} s: ${wakeUps} (target: 0).`,
    `Start of the first and the last 100 of them: ${ends(starts)}. Node's spawn of /bin/true meanwhile: ${ends(spawns)}.`,
  ];
}
