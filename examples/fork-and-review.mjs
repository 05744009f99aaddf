// Tries two changes to a folder side by side, each in a fork of one prepared box, and keeps the one that passes.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Runtime } from "holdfast";

const project = mkdtempSync(join(tmpdir(), "project-"));
writeFileSync(join(project, "answer"), "0\n");

const runtime = await Runtime.open();
const box = await runtime.create({ mounts: [{ source: project, target: "/work", mode: "review" }], cwd: "/work" });
await box.files.write("/tmp/check", "grep -qx 42 answer");

const forks = await box.forks(2);
for (const [index, fork] of forks.entries()) {
  await fork.files.write("answer", `${41 + index}\n`);
  if ((await fork.run(["sh", "/tmp/check"])).exitCode !== 0) continue;
  const { id, changes } = await fork.diff();
  console.log(changes.map(({ status, path }) => `${status} ${path}`).join()); // → modified answer
  await fork.apply({ reviewed: id });
}
console.log(readFileSync(join(project, "answer"), "utf8").trim()); // → 42

for (const each of [box, ...forks]) await each.remove({ force: true });
await runtime.close();
rmSync(project, { recursive: true });
