// Whether this machine gives boxes cgroups, and where.
import * as fs from "node:fs";
import { dirname } from "node:path";

const LIMITS = { memory: "256m", cpus: 1, pids: 200 };

/** Resolves to the limits for boxes and to the cgroup that theirs go under, or to nothing if they are refused. */
export async function tryLimits({ clients: { spared }, boxes, report }) {
  const call = (action, ...args) => spared.call(action, "trial", ...args);
  try {
    const id = await call("create", { limits: LIMITS });
    await call("box", "start");
    return { limits: LIMITS, parent: dirname(fs.readFileSync(`${boxes}/${id}/cgroups`, "utf8").split("\n")[0]) };
  } catch (error) {
    if (!["unsupported", "boot_failed"].includes(error.code)) throw error;
    report.note("left out", `limits: ${error.message}`);
    return {};
  } finally {
    if (await call("get")) await call("box", "remove", { force: true });
    await call("forget");
  }
}
