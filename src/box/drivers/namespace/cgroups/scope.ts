// Asks systemd for a cgroup of the box's own: a scope that is delegated, and goes when its last process does.
import { execFile } from "node:child_process";
import { sleep } from "../../../../support/async.ts";
import { errorCode } from "../../../../support/failures.ts";
import { printable } from "../../../../support/text.ts";
import { type CgroupChoice, cannotLimit } from "./choice.ts";
import { type Machine, positionOf } from "./hierarchies.ts";

// As long as systemd's own tools wait for it.
const PATIENCE_MS = 25_000;
const LONGEST_PAUSE_MS = 50;
const MANAGER = ["org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"];

/** Resolves to what went wrong, if anything. Unlike systemd-run, busctl can move a process that exists already. */
function startScope({ uid }: Machine, bus: string, unit: string, pid: number): Promise<string | null> {
  const properties = [
    ["Description", "s", "Holdfast box"],
    ["PIDs", "au", "1", String(pid)],
    ["Delegate", "b", "true"],
    ["CollectMode", "s", "inactive-or-failed"],
  ];
  const call = ["StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", String(properties.length)];
  const env = { PATH: "/usr/bin:/bin:/run/current-system/sw/bin", XDG_RUNTIME_DIR: `/run/user/${uid}` };
  const words = [`--${bus}`, "call", ...MANAGER, ...call, ...properties.flat(), "0"];
  return new Promise((resolve) => {
    execFile("busctl", words, { env, cwd: "/", timeout: PATIENCE_MS }, (error, _stdout, stderr) => {
      const said = errorCode(error) === "ENOENT" ? "busctl is not installed" : stderr.trim() || "no answer";
      resolve(error && printable(said));
    });
  });
}

/** Resolves once the process is in the scope. */
export async function moveToScope(machine: Machine, choice: CgroupChoice, name: string, pid: number): Promise<void> {
  const { controllers, parent } = choice;
  const unit = `${name}.scope`;
  const refuse = (why: string) => {
    const flag = parent === "user" ? " --user" : "";
    return cannotLimit(controllers, why, `See that D-Bus is running, and what \`journalctl${flag} -n 20\` says.`);
  };
  const problem = await startScope(machine, parent, unit, pid);
  if (problem) throw refuse(`systemd did not make a scope for it (${problem})`);
  const hasMoved = () => controllers.every((each) => positionOf(machine, pid, each)?.folder.endsWith(`/${unit}`));
  const giveUpAt = Date.now() + PATIENCE_MS;
  for (let pauseMs = 1; !hasMoved(); pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
    if (Date.now() > giveUpAt || !machine.exists(`/proc/${pid}`)) throw refuse("systemd did not move it to its scope");
    await sleep(pauseMs);
  }
}
