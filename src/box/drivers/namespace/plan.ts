// Decides everything that the keeper needs to build a box.
import type { RootFilesystem } from "../../../image/system/system.ts";
import type { IdMap } from "../../../keeper/id-map.ts";
import { PACKAGE_ROOT } from "../../../package-root.ts";
import { type BoxSpec, writableSources } from "../../spec.ts";
import { type Blueprint, PlanFlag } from "./blueprint.ts";
import { processCap } from "./cgroups/choice.ts";
import { plannedPaths } from "./landlock.ts";
import { planMounts } from "./mounts.ts";

export const BOXES_FOLDER = "boxes";

// Threads count too. It is enough for a parallel build or a browser, and an eighth of the smallest usual pid_max.
const MAX_PROCESSES = 4096;

// A supervisor cannot read the records of a later release, so a new format of those gets a new socket.
export const SUPERVISOR_SOCKET = "socket-5";
// Names are looked up on these threads, of which one box takes four at most.
const SUPERVISOR_THREADS = 64;

export interface Plan {
  /** A real path. */
  home: string;
  /** The folders that no box may see, with the home among or within them. */
  secluded: string[];
  id: string;
  name: string;
  spec: BoxSpec;
  root: RootFilesystem;
  ids: IdMap;
  /** The image that holds the box's files, if it has a size. */
  disk: string | undefined;
  /** Null for a helper. */
  generation: number | null;
  owned: boolean;
  /** Whether the keeper is to wait for cgroups. */
  cgroups: boolean;
}

function flagsOf({ spec, ids, generation, owned, cgroups }: Plan): number {
  return (
    (cgroups ? PlanFlag.cgroups : 0) |
    (owned ? PlanFlag.owned : 0) |
    (spec.autoRemove ? PlanFlag.throwaway : 0) |
    (generation === null ? PlanFlag.helper : 0) |
    (spec.restrictions?.fixedUser ? PlanFlag.noNewPrivileges : 0) |
    // A stopped box's files must stay within reach, whatever it has done to its paths.
    (spec.restrictions?.required && generation !== null ? PlanFlag.landlockRequired : 0) |
    (ids.scheme === "shifted" && writableSources(spec).length > 0 ? PlanFlag.noSetuid : 0)
  );
}

function supervisorOf({ home, id, name, spec }: Plan): Blueprint["supervisor"] {
  const { LD_LIBRARY_PATH: libraries } = process.env;
  return {
    call: `${id} ${name}`,
    socket: SUPERVISOR_SOCKET,
    // A gateway's boxes wait for the gateway, which alone can read their records.
    argv: spec.hosted ? [] : [process.execPath, `${PACKAGE_ROOT}/entry/supervisor.cjs`, home],
    env: [`UV_THREADPOOL_SIZE=${SUPERVISOR_THREADS}`, ...(libraries ? [`LD_LIBRARY_PATH=${libraries}`] : [])],
  };
}

export function blueprintOf(plan: Plan): Blueprint {
  const { home, spec, ids } = plan;
  const [folder, isHelper] = [`${BOXES_FOLDER}/${plan.id}`, plan.generation === null];
  const maxProcesses = Math.max(MAX_PROCESSES, spec.limits.pids ?? 0);
  const sshAgent = isHelper || !spec.sshAgent ? null : { socket: spec.sshAgent, relay: `${folder}/ssh-agent` };
  const sshRelay = sshAgent && `${home}/${sshAgent.relay}`;
  return {
    home,
    folder,
    generation: plan.generation ?? 0,
    flags: flagsOf(plan),
    ids,
    disk: plan.disk ?? "",
    maxProcesses,
    commandProcesses: processCap(spec, ids) ?? maxProcesses,
    memoryBytes: spec.limits.memory ?? 0,
    layers: plan.root.layers,
    mounts: planMounts({ ...plan, shifted: ids.scheme === "shifted", isHelper, sshRelay }),
    paths: plannedPaths(spec.restrictions),
    sshAgent,
    user: spec.user,
    supervisor: supervisorOf(plan),
  };
}
