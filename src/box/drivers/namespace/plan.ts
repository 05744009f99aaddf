// Everything that the keeper needs to build a box, decided here and sent in one frame. keeper/isolate/plan.h is the twin.
import { HOSTNAME, type RootFilesystem } from "../../../image/system/system.ts";
import { type IdMap, SHIFTED_BASE, writeIdMap } from "../../../keeper/id-map.ts";
import { writePlace } from "../../../keeper/place.ts";
import { Writer } from "../../../keeper/wire.ts";
import { PACKAGE_ROOT } from "../../../package-root.ts";
import { bootId } from "../../../support/machine.ts";
import { type BoxSpec, writableSources } from "../../spec.ts";
import { processCap } from "./cgroups/choice.ts";
import { writePaths } from "./landlock.ts";
import { planMounts } from "./mounts.ts";

export const BOXES_FOLDER = "boxes";

// Threads count too. It is enough for a parallel build or a browser, and an eighth of the smallest usual pid_max.
const MAX_PROCESSES = 4096;

const Flag = { owned: 1, throwaway: 2, helper: 4, noSetuid: 8, noNewPrivileges: 16, landlockRequired: 32, cgroups: 64 };

// A supervisor cannot read the records of a later release, so a new format of those gets a new socket.
export const SUPERVISOR_SOCKET = "socket-4";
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

export function encodePlan(plan: Plan): Buffer {
  const { spec } = plan;
  const shifted = plan.ids.scheme === "shifted";
  const flags =
    (plan.cgroups ? Flag.cgroups : 0) |
    (plan.owned ? Flag.owned : 0) |
    (spec.autoRemove ? Flag.throwaway : 0) |
    (plan.generation === null ? Flag.helper : 0) |
    (spec.restrictions?.fixedUser ? Flag.noNewPrivileges : 0) |
    // A stopped box's files must stay within reach, whatever it has done to its paths.
    (spec.restrictions?.required && plan.generation !== null ? Flag.landlockRequired : 0) |
    (shifted && writableSources(spec).length > 0 ? Flag.noSetuid : 0);

  const maxProcesses = Math.max(MAX_PROCESSES, spec.limits.pids ?? 0);
  const isHelper = plan.generation === null;
  const sshAgent = isHelper ? null : spec.sshAgent;
  const relay = `${BOXES_FOLDER}/${plan.id}/ssh-agent`;
  const mounts = planMounts({ ...plan, shifted, isHelper, sshRelay: sshAgent && `${plan.home}/${relay}` });
  const writer = new Writer()
    .blob(plan.home)
    .blob(`${BOXES_FOLDER}/${plan.id}`)
    .u64(plan.generation ?? 0)
    .blob(bootId())
    .u32(flags);
  writeIdMap(writer, plan.ids)
    .u32(SHIFTED_BASE)
    .blob(plan.disk ?? "")
    .blob(HOSTNAME)
    .u32(maxProcesses)
    .u32(processCap(spec, plan.ids) ?? maxProcesses)
    .u64(spec.limits.memory ?? 0)
    .blobs(plan.root.layers)
    .u32(mounts.length);
  for (const { source, target, changes = "", text = "", holder, flags, maps } of mounts) {
    const [uids, gids] = maps ?? ["", ""];
    writePlace(writer, source).blob(target).blob(changes);
    writer.u32(holder ? mounts.indexOf(holder) + 1 : 0).blob(holder ? target.slice(holder.target.length) : "");
    writer.blob(text).u32(flags).blob(uids).blob(gids);
  }
  writePaths(writer, spec.restrictions)
    .blob(sshAgent ?? "")
    .blob(sshAgent ? relay : "")
    .u32(spec.user.uid)
    .u32(spec.user.gid);
  const { LD_LIBRARY_PATH: libraries } = process.env;
  // A gateway's boxes wait for the gateway, which alone can read their records.
  const supervisor = spec.hosted ? [] : [process.execPath, `${PACKAGE_ROOT}/entry/supervisor.cjs`, plan.home];
  return writer
    .blob(`${plan.id} ${plan.name}`)
    .blob(SUPERVISOR_SOCKET)
    .blobs(supervisor)
    .blobs([`UV_THREADPOOL_SIZE=${SUPERVISOR_THREADS}`, ...(libraries ? [`LD_LIBRARY_PATH=${libraries}`] : [])])
    .frame(0, 0);
}
