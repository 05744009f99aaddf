// What a Pod's keeper is told as it starts, and what it means when that fails. keeper/pod/pod.c is the twin.
import { failureIn } from "../../../keeper/program.ts";
import { Writer } from "../../../keeper/wire.ts";
import { describeErrno } from "../../../support/failures.ts";
import type { BoxSpec } from "../../spec.ts";
import { PlanFlag } from "../namespace/blueprint.ts";
import { explainShortfall, plannedPaths } from "../namespace/landlock.ts";
import { DOOR_USER } from "./door.ts";
import { said, type Termination } from "./pod-view.ts";

const NO_LISTENER =
  "Its runtime must let a container catch its own system calls with seccomp. runc and crun do, on Linux 5.15 or " +
  "later, and gVisor does not.";
const ADVICE: Record<string, string> = {
  "install the seccomp filter": NO_LISTENER,
  "confine a socket": NO_LISTENER,
  "have its capabilities":
    'The namespace must allow what Pod Security calls "baseline", and leave the Pod as it is made.',
  "be root and process 1 of the container": "Something in the cluster has changed the Pod's user or its PID namespace.",
};

/** In hex, as Kubernetes would expand `$(NAME)` in a policy's paths. `generation` is null for a helper. */
export function planOf({ user, restrictions }: BoxSpec, generation: number | null, handoverFolder: string): string {
  const isHelper = generation === null;
  const flags = isHelper ? PlanFlag.helper : restrictions?.required ? PlanFlag.landlockRequired : 0;
  const { uid, gid } = user.toFind === undefined ? user : { uid: 0, gid: 0 };
  const paths = plannedPaths(restrictions);
  const writer = new Writer().blob(handoverFolder).u64(generation ?? 0);
  writer.u32(flags).u32(DOOR_USER).u32(uid).u32(gid).u32(paths.length);
  for (const path of paths) writer.blob(path.path).u32(path.flags);
  return writer.frame(0, 0).toString("hex");
}

export function explainEarlyEnd(end: Termination, { restrictions }: BoxSpec): string {
  if (end.reason === "OOMKilled") return "Its Pod ran out of memory as it started (OOMKilled). Give it more.";
  if (!end.message.startsWith("failed ")) return `Its Pod ended as it started, with ${end.exitCode} (${said(end)}).`;
  const failure = failureIn(end.message);
  const plain = `Its keeper could not ${failure.step}: ${describeErrno(failure.errno).text}.`;
  return explainShortfall(failure, restrictions) ?? [plain, ADVICE[failure.step] ?? []].flat().join(" ");
}
