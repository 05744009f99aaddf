// Decides how a box's limits are to be held on this machine, or refuses them with the way out. It changes nothing.
import { HoldfastError } from "../../../../api/errors.ts";
import type { IdMap } from "../../../../keeper/id-map.ts";
import { isWithin } from "../../../../support/paths.ts";
import { quoted } from "../../../../support/text.ts";
import type { BoxSpec } from "../../../spec.ts";
import { type Controller, cgroupMounts, type Machine, offers, type Position, positionOf } from "./hierarchies.ts";

/** Whose cgroup a box's goes under: the caller's own, or a scope from systemd's manager of the system or of the user. */
export type Parent = "caller" | "system" | "user";

export interface CgroupChoice {
  controllers: Controller[];
  parent: Parent;
}

const LIMITED: Record<Controller, string> = { memory: "memory", cpu: "processor time", pids: "processes" };
const IN_A_CONTAINER =
  "In a container, give it a cgroup tree that it can write to (Docker: --privileged), or limit the container itself.";

export function cannotLimit(controllers: readonly Controller[], why: string, fix: string): HoldfastError {
  const what = controllers.map((controller) => LIMITED[controller]).join(" and ");
  return new HoldfastError("unsupported", `Cannot limit the box's ${what}: ${why}. ${fix}`);
}

/**
 * The RLIMIT_NPROC that holds the box's limit on processes, or null if none does. It counts for each user of a box
 * apart, so it does only where all commands run as one.
 */
export function processCap({ limits: { pids }, restrictions, user }: BoxSpec, ids: IdMap): number | null {
  if (pids === null) return null;
  if (ids.scheme === "single") return pids + 1; // the keeper is that user too
  return restrictions?.fixedUser && user.uid !== 0 ? pids : null;
}

/** Null for a box that needs no cgroup. A virtual machine has its own. */
export function chooseCgroups(machine: Machine, spec: BoxSpec, ids: IdMap): CgroupChoice | null {
  if (spec.driver === "vm") return null;
  const { memory, cpus, pids } = spec.limits;
  const wanted = { memory, cpu: cpus, pids: processCap(spec, ids) === null ? pids : null };
  const controllers = (Object.keys(wanted) as Controller[]).filter((controller) => wanted[controller] !== null);
  if (controllers.length === 0) return null;
  refuseWayOut(machine, spec, controllers);
  const positions = controllers.map((controller) => {
    const position = positionOf(machine, "self", controller);
    if (position) return position;
    const fix = `Mount one, as with \`mount -t cgroup2 none /sys/fs/cgroup\`. ${IN_A_CONTAINER}`;
    throw cannotLimit([controller], `no cgroup tree with the ${controller} controller is mounted`, fix);
  });
  const parent = chooseParent(machine, positions);
  for (const position of positions) if (position.version === 2) requireOffer(machine, position, parent);
  return { controllers, parent };
}

function refuseWayOut(machine: Machine, { mounts }: BoxSpec, controllers: Controller[]): void {
  const trees = cgroupMounts(machine).map(({ point }) => point);
  for (const mount of mounts) {
    if (!("source" in mount) || mount.mode !== "rw") continue;
    if (!trees.some((tree) => isWithin(tree, mount.source) || isWithin(mount.source, tree))) continue;
    const why = `through the mount of ${quoted(mount.source)} it could change its own cgroup`;
    throw cannotLimit(controllers, why, "Make that mount read-only.");
  }
}

function userManager({ uid }: Machine, { top }: Position): string {
  return `${top}/user.slice/user-${uid}.slice/user@${uid}.service`;
}

function chooseParent(machine: Machine, positions: Position[]): Parent {
  const { uid } = machine;
  const hasSystemd = machine.exists("/run/systemd/system");
  if (hasSystemd && uid === 0 && positions.every(({ top }) => machine.mayWrite(top))) return "system";
  // A user can write to every cgroup under their manager, but those are the manager's to arrange.
  const isCallers = (position: Position) =>
    (position.version === 1 ? [""] : ["", "/cgroup.procs", "/cgroup.subtree_control"]).every((name) =>
      machine.mayWrite(position.folder + name),
    ) && !(hasSystemd && position.version === 2 && isWithin(position.folder, userManager(machine, position)));
  const foreign = positions.filter((position) => !isCallers(position));
  const [first] = foreign;
  if (!first) return "caller";

  const refuse = (why: string, fix: string) =>
    cannotLimit(
      foreign.map(({ controller }) => controller),
      why,
      fix,
    );
  const notYours = `the cgroup ${quoted(first.folder)} is not yours to write to`;
  if (uid === 0) throw refuse(notYours, `Mount its tree writable. ${IN_A_CONTAINER}`);
  if (!hasSystemd || positions.some(({ version }) => version === 1)) {
    const viaSystemd = hasSystemd ? " Or boot with systemd.unified_cgroup_hierarchy=1, and systemd gives you one." : "";
    const fix = `Run Holdfast as root, or in a ${first.controller} cgroup that root has made and given to you with chown -R.`;
    throw refuse(notYours, fix + viaSystemd);
  }
  if (machine.exists(`/run/user/${uid}/bus`)) return "user";
  throw refuse(
    "systemd's manager for your user, which gives out cgroups, is not running or has no bus",
    `Run \`sudo loginctl enable-linger ${uid}\`. Debian and Ubuntu also need the package dbus-user-session.`,
  );
}

function requireOffer(machine: Machine, position: Position, parent: Parent): void {
  const { controller, top } = position;
  const folder = parent === "system" ? top : parent === "user" ? userManager(machine, position) : position.folder;
  if (offers(machine, folder, controller)) {
    if (controller === "memory") requireSwapLimit(machine, folder);
    return;
  }
  const refuse = (why: string, fix: string) => cannotLimit([controller], why, fix);
  if (!machine.exists(`${top}/cgroup.type`) && !offers(machine, top, controller)) {
    const fix = `Boot with cgroup_enable=${controller}, and without cgroup_disable, on the kernel's command line.`;
    throw refuse(`the kernel's ${controller} controller is off`, fix);
  }
  if (parent === "user") {
    throw refuse(
      `systemd does not give users the ${controller} controller`,
      'Put "[Service]" and "Delegate=cpu memory pids" on two lines in /etc/systemd/system/user@.service.d/delegate.conf, ' +
        "run `sudo systemctl daemon-reload`, and log out and in again.",
    );
  }
  throw refuse(
    `the cgroup ${quoted(folder)} has not been given the ${controller} controller`,
    `Have "+${controller}" written to cgroup.subtree_control in its parent. For a service, set Delegate=yes.`,
  );
}

/** The root of the tree has neither file, so there this tells nothing. */
export function requireSwapLimit(machine: Machine, folder: string): void {
  if (!machine.exists(`${folder}/memory.max`) || machine.exists(`${folder}/memory.swap.max`)) return;
  if (!/^SwapTotal:\s+[1-9]/m.test(machine.read("/proc/meminfo") ?? "")) return;
  const fix = "Boot with swapaccount=1 on the kernel's command line, or turn swap off.";
  throw cannotLimit(["memory"], "the kernel does not count the swap that a cgroup uses", fix);
}

/** Whether logging out would end a box that goes under the user's manager, and would not end one that has no limits. */
export function endsAtLogout(machine: Machine): boolean {
  // The outer half stays where it was started. In a session, that keeps the session open and the manager running.
  if (machine.read("/proc/self/cgroup")?.includes(`/user-${machine.uid}.slice/`)) return false;
  const name = new RegExp(`^([^:\\n]+):[^:\\n]*:${machine.uid}:`, "m").exec(machine.read("/etc/passwd") ?? "")?.[1];
  return !(name && machine.exists(`/var/lib/systemd/linger/${name}`));
}
