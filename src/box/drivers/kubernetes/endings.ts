// How a box in a Pod ended, from its keeper's ledger and from what the cluster says.
import { exitStatus, killedStatus } from "../../../keeper/messages.ts";
import type { Ending } from "../../driver.ts";
import type { PodRemains } from "./errands.ts";
import { deletedWords, type PodView, whyLost } from "./pod-view.ts";

const KILLED_CODE = killedStatus().exitCode;
const OUT_OF_MEMORY = "It went over its memory limit, and the cluster ended all of it (OOMKilled). Give it more.";
const NO_DOOR = "Its last output was lost with its Pod's door.";
const NO_CAUSE = "Its Pod's node stopped it, and has not said why.";

/** A keeper knows at most that its node has stopped it, and never why. */
export function withCause(ending: Ending, pod: PodView | undefined): Ending {
  if (ending.reason === "lost") return { ...ending, problem: (pod && whyLost(pod)) ?? NO_CAUSE };
  const problem = pod && (ending.reason === "stopped" || ending.reason === "killed") && whyLost(pod);
  return problem ? { ...ending, reason: "lost", problem } : ending;
}

/** `pod` is null if it has gone without a trace, and `remains` if its door could not be asked. */
export function endingOf(name: string, pod: PodView | null, remains: PodRemains | null): Ending {
  const times = { startedAt: remains?.startedAt ?? null, finishedAt: remains?.finishedAt ?? pod?.end?.at ?? null };
  if (remains?.finishedAt)
    return withCause({ reason: remains.reason ?? "killed", exit: remains.exit, ...times }, pod ?? undefined);
  if (pod?.end?.reason === "OOMKilled")
    return { reason: "oom", exit: killedStatus(), problem: OUT_OF_MEMORY, ...times };
  const problem = pod ? whyLost(pod) : deletedWords(name);
  if (problem) return { reason: "lost", exit: null, problem, ...times };
  if (remains) return { reason: "killed", exit: killedStatus(), ...times };
  // The keeper exits as its main command did. A kubelet that has lost track of a container makes up a kill, and
  // containerd makes up 255.
  const code = pod?.end && pod.end.reason !== "Unknown" ? pod.end.exitCode : KILLED_CODE;
  if (code !== KILLED_CODE) return { reason: "exited", exit: exitStatus(code, 0, false), problem: NO_DOOR, ...times };
  return {
    reason: "lost",
    exit: null,
    problem: `Its Pod, ${name}, ended with no word, as at a node's restart.`,
    ...times,
  };
}
