// What the keeper in a guest is told. It builds the same box as on a host, on a root that comes ready made.
import { BOX_IDS } from "../../../keeper/id-map.ts";
import { HEADER_BYTES, Writer } from "../../../keeper/wire.ts";
import { isWithin } from "../../../support/paths.ts";
import { SSH_AGENT_SOCKET } from "../../spec.ts";
import { type Blueprint, PlanFlag, writeBlueprint } from "../namespace/blueprint.ts";
import { cpuQuota, writeCgroups } from "../namespace/cgroups/make.ts";
import { MountFlag } from "../namespace/planned-mount.ts";
import type { Size } from "./size.ts";

// keeper/vm/guest.c makes these.
const CGROUP = "/cgroup/box";
const AGENT_SOCKET = "/box/agent";

function settingsOf({ limits: { memory, cpus, pids } }: Size, box: Blueprint): [path: string, text: string][] {
  // The box's root is the guest's, whom no rlimit on processes holds.
  const limits = { memory, cpu: cpus && cpuQuota(cpus), pids: pids ?? box.maxProcesses };
  const held = Object.entries(limits).filter(([, most]) => most !== null);
  return [
    // With `cpu`, all the commands together weigh as much as the keeper, so that no number of them can starve it.
    ["/cgroup/cgroup.subtree_control", "+cpu +memory +pids"],
    ...held.map(([controller, most]): [string, string] => [`${CGROUP}/${controller}.max`, String(most)]),
    // The kernel would go by the machine's memory and processors.
    ["/proc/sys/kernel/threads-max", String(4 * box.maxProcesses)],
    ["/proc/sys/kernel/pid_max", String(Math.max(32_768, 4 * box.maxProcesses))],
    ["/proc/sys/fs/inotify/max_user_watches", "65536"],
    ["/proc/sys/vm/overcommit_memory", "1"],
  ];
}

/** The host has mapped the box's ids already, so here each is itself. */
function idsOf({ ids, user }: Blueprint): Pick<Blueprint, "ids" | "idTexts"> {
  const one = (id: number) => `${id} ${id} 1`;
  if (ids.scheme === "single") return { ids, idTexts: [one(ids.uid), one(ids.gid)] };
  const all = (id: number) => `0 0 ${BOX_IDS}${id < BOX_IDS ? "" : `\n${one(id)}`}`;
  return { ids: { scheme: "shifted" }, idTexts: [all(user.uid), all(user.gid)] };
}

/** `box` is the plan that the box would have without a machine. */
export function encodeGuestPlan(box: Blueprint, size: Size): Buffer {
  const settings = settingsOf(size, box);
  const writer = new Writer().u32(settings.length);
  for (const [path, text] of settings) writer.blob(path).blob(text);
  writeCgroups(writer, [`${CGROUP}/cgroup.procs`], { folder: CGROUP, version: 2 });

  const sharesShm = box.mounts.some(({ target }) => isWithin(target, "/dev/shm"));
  const kept = box.flags & (PlanFlag.noNewPrivileges | PlanFlag.landlockRequired);
  const agent = { source: { folder: AGENT_SOCKET }, target: SSH_AGENT_SOCKET, flags: MountFlag.readOnly };
  const plan: Blueprint = {
    ...idsOf(box),
    home: "/",
    folder: "/box",
    generation: box.generation,
    flags: kept | PlanFlag.guest | (sharesShm ? 0 : PlanFlag.ownShm),
    disk: "",
    maxProcesses: box.maxProcesses,
    commandProcesses: box.maxProcesses,
    memoryBytes: size.limits.memory,
    layers: [],
    mounts: box.sshAgent ? [agent] : [],
    paths: box.paths,
    sshAgent: box.sshAgent && { socket: AGENT_SOCKET, relay: "" },
    user: box.user,
    supervisor: null,
  };
  return writeBlueprint(writer, plan).frame(0, 0).subarray(HEADER_BYTES);
}
