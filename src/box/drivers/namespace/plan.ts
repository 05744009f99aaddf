// Everything that the keeper needs to build a box, decided here and sent in one frame. keeper/isolate/plan.h is the twin.
import { HOSTNAME, type RootFilesystem } from "../../../image/system/system.ts";
import { Writer } from "../../../keeper/wire.ts";
import { PACKAGE_ROOT } from "../../../package-root.ts";
import { bootId } from "../../../support/machine.ts";
import type { BoxSpec } from "../../spec.ts";
import { SHIFTED_BASE, SHIFTED_COUNT } from "./ids.ts";
import { writePaths } from "./landlock.ts";
import { planMounts } from "./mounts.ts";

export const BOXES_FOLDER = "boxes";

// Threads count too. It is enough for a parallel build or a browser, and an eighth of the smallest usual pid_max.
const MAX_PROCESSES = 4096;

const Flag = { owned: 1, throwaway: 2, helper: 4, shifted: 8, noSetuid: 16, noNewPrivileges: 32, landlockRequired: 64 };

// A supervisor cannot read the records of a later release, so a new format of those gets a new socket.
const SUPERVISOR_SOCKET = "socket-2";
// Names are looked up on these threads, of which one box takes four at most.
const SUPERVISOR_THREADS = 64;

export interface Plan {
  /** A real path. */
  home: string;
  id: string;
  name: string;
  spec: BoxSpec;
  root: RootFilesystem;
  shifted: boolean;
  /** Null for a helper. */
  generation: number | null;
  owned: boolean;
}

export function encodePlan(plan: Plan): Buffer {
  const { spec, shifted } = plan;
  const flags =
    (plan.owned ? Flag.owned : 0) |
    (spec.autoRemove ? Flag.throwaway : 0) |
    (plan.generation === null ? Flag.helper : 0) |
    (shifted ? Flag.shifted : 0) |
    (spec.restrictions?.fixedUser ? Flag.noNewPrivileges : 0) |
    // A stopped box's files must stay within reach, whatever it has done to its paths.
    (spec.restrictions?.required && plan.generation !== null ? Flag.landlockRequired : 0) |
    (shifted && spec.mounts.some(({ mode }) => mode === "rw") ? Flag.noSetuid : 0);
  const hostUid = shifted ? SHIFTED_BASE : (process.geteuid?.() ?? 0);
  const hostGid = shifted ? SHIFTED_BASE : (process.getegid?.() ?? 0);
  const idMap = (inBox: number, onHost: number) => (shifted ? `0 ${onHost} ${SHIFTED_COUNT}` : `${inBox} ${onHost} 1`);

  const mounts = planMounts(plan.home, spec, plan.root, shifted);
  const writer = new Writer()
    .blob(plan.home)
    .blob(`${BOXES_FOLDER}/${plan.id}`)
    .u64(plan.generation ?? 0)
    .blob(bootId())
    .u32(flags)
    .blob(idMap(spec.user.uid, hostUid))
    .blob(idMap(spec.user.gid, hostGid))
    .u32(hostUid)
    .u32(hostGid)
    .blob(HOSTNAME)
    .u32(MAX_PROCESSES)
    .blobs(plan.root.layers)
    .u32(mounts.length);
  for (const { source, target, holder, flags, maps } of mounts) {
    const [uids, gids] = maps ?? ["", ""];
    writer.blob(source).blob(target);
    writer.u32(holder ? mounts.indexOf(holder) + 1 : 0).blob(holder ? target.slice(holder.target.length) : "");
    writer.u32(flags).blob(uids).blob(gids);
  }
  writePaths(writer, spec.restrictions).u32(spec.user.uid).u32(spec.user.gid);
  const { LD_LIBRARY_PATH: libraries } = process.env;
  return writer
    .blob(`${plan.id} ${plan.name}`)
    .blob(SUPERVISOR_SOCKET)
    .blobs([process.execPath, `${PACKAGE_ROOT}/entry/supervisor.cjs`, plan.home])
    .blobs([`UV_THREADPOOL_SIZE=${SUPERVISOR_THREADS}`, ...(libraries ? [`LD_LIBRARY_PATH=${libraries}`] : [])])
    .frame(0, 0);
}
