// The little that a gateway keeps of each Pod, and what that means in a user's words.
import type { V1ContainerState, V1ContainerStateTerminated, V1Pod } from "@kubernetes/client-node";
import { printable } from "../../../support/text.ts";
import { Annotation, Container, Label, type Role } from "./names.ts";

const MAX_MESSAGE_CHARACTERS = 600;
// A kubelet stays at these until someone changes something.
const HOPELESS = ["ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError"];
// A Pod that is still there this long after its grace is on a node that does not answer.
const OVERDUE_MS = 30_000;

/** What Kubernetes says, which a user may have had a hand in. */
export interface Word {
  reason: string;
  message: string;
}

export interface Termination extends Word {
  exitCode: number;
  /** In ms. */
  at: number | null;
}

export interface Owner {
  apiVersion: string;
  uid: string;
}

export interface PodView {
  name: string;
  uid: string;
  orgId: string;
  boxId: string;
  role: Role;
  generation: number;
  route: string;
  /** The Sandbox that made it, which has the same name. */
  owner: Owner | null;
  ip: string | null;
  isBoxUp: boolean;
  isDoorUp: boolean;
  /** Of the box's container, or of one before it that failed. */
  end: Termination | null;
  doorEnd: Termination | null;
  /** Why it has not started. */
  obstacle: Word | null;
  /** Why the cluster has ended it, or is about to. */
  disruption: Word | null;
  /** When its grace ends, in ms. */
  deletingAt: number | null;
  /** It has been deleted, or its node has given it up. */
  isOver: boolean;
}

function wordOf({ reason = "", message = "" }: { reason?: string; message?: string }): Word {
  return { reason, message: printable(message.trim().slice(0, MAX_MESSAGE_CHARACTERS)) };
}

function timeOf(time: Date | undefined): number | null {
  return time ? new Date(time).getTime() : null;
}

function terminationOf(state: V1ContainerStateTerminated | undefined): Termination | null {
  return state ? { ...wordOf(state), exitCode: state.exitCode, at: timeOf(state.finishedAt) } : null;
}

export function viewOf({ metadata = {}, status = {} }: V1Pod): PodView {
  const { labels = {}, annotations = {} } = metadata;
  const statuses = [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])];
  const stateOf = (name: string): V1ContainerState => statuses.find((each) => each.name === name)?.state ?? {};
  const [copy, box, door] = [stateOf(Container.keeper), stateOf(Container.box), stateOf(Container.door)];
  const condition = (type: string, value: string) =>
    status.conditions?.find((each) => each.type === type && each.status === value);
  const obstacle =
    condition("PodScheduled", "False") ?? [copy, box, door].find(({ waiting }) => waiting?.message)?.waiting;
  const disruption = status.reason ? status : condition("DisruptionTarget", "True");
  const owner = metadata.ownerReferences?.find(({ kind }) => kind === "Sandbox");
  return {
    name: metadata.name ?? "",
    uid: metadata.uid ?? "",
    orgId: labels[Label.org] ?? "",
    boxId: labels[Label.box] ?? "",
    role: labels[Label.role] === "helper" ? "helper" : "workload",
    generation: Number(annotations[Annotation.generation]),
    route: annotations[Annotation.route] ?? "",
    owner: owner ? { apiVersion: owner.apiVersion, uid: owner.uid } : null,
    ip: status.podIP ?? null,
    isBoxUp: !!box.running,
    isDoorUp: !!door.running,
    end: terminationOf(copy.terminated?.exitCode ? copy.terminated : box.terminated),
    doorEnd: terminationOf(door.terminated),
    obstacle: obstacle ? wordOf(obstacle) : null,
    disruption: disruption ? wordOf(disruption) : null,
    deletingAt: timeOf(metadata.deletionTimestamp),
    isOver: status.phase === "Failed" || status.phase === "Succeeded",
  };
}

/** Whether its keeper has gone, as far as the cluster can tell. */
export function hasEnded({ end, isOver, deletingAt }: PodView): boolean {
  return end !== null || isOver || Date.now() > (deletingAt ?? Number.POSITIVE_INFINITY) + OVERDUE_MS;
}

export function isHopeless({ obstacle }: PodView): boolean {
  return HOPELESS.includes(obstacle?.reason ?? "");
}

export function said({ reason, message }: Word): string {
  return [reason, message.replace(/\.$/, "")].filter(Boolean).join(": ");
}

/** Null for a Pod that the cluster has left alone. */
export function whyLost({ name, disruption, deletingAt }: PodView): string | null {
  if (disruption) return `The cluster ended its Pod, ${name} (${said(disruption)}).`;
  return deletingAt === null ? null : deletedWords(name);
}

export function deletedWords(name: string): string {
  return `Its Pod, ${name}, was deleted.`;
}

export function explainObstacle(obstacle: Word): string {
  if (obstacle.reason === "Unschedulable") {
    const wayOut = "Ask for less memory or fewer processors, or ask the cluster's operator for room";
    return `No node can take its Pod (${said(obstacle)}). ${wayOut}.`;
  }
  if (!/Image/.test(obstacle.reason)) return `Its Pod cannot start (${said(obstacle)}).`;
  const wayOut = "Check its name, and that the cluster has the credentials for it";
  return `Its node cannot pull an image (${said(obstacle)}). ${wayOut}.`;
}
