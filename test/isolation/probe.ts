import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { openRuntime, tempFolder } from "../support/machine.ts";
import { start } from "../support/programs.ts";

/** probe.c, ready to run on the host and in a box, so that each refusal can be set against the same try unguarded. */
export async function openProbe(options = {}) {
  const probe = join(tempFolder(), "probe");
  execFileSync("cc", ["-o", probe, join(import.meta.dirname, "probe.c")]);
  const mounts = [{ source: probe, target: "/probe", mode: "ro" }, ...(options.mounts ?? [])];
  const box = await (await openRuntime()).create({ user: "root", ...options, mounts });
  return {
    probe,
    box,
    outside: async (...words) => (await start([probe, ...words]).done).stdout.trim(),
    inside: async (...words) => (await box.run(["/probe", ...words])).stdout.trim(),
  };
}
