// Makes a Pod, or finds the one that another has made for the same boot, and waits until its door answers.
import type { CoreV1Event, V1ObjectMeta, V1Pod, V1PodTemplateSpec } from "@kubernetes/client-node";
import { HoldfastError } from "../../../api/errors.ts";
import { ignore, sleep } from "../../../support/async.ts";
import { exactDuration } from "../../../support/durations.ts";
import { errorMessage } from "../../../support/failures.ts";
import { printable } from "../../../support/text.ts";
import { newRouteId } from "../../route-id.ts";
import { EVENTS, nullIfStatus, PODS, SECRETS } from "./api.ts";
import { type Cluster, sandboxes } from "./cluster.ts";
import { doorFiles } from "./door.ts";
import { askReport, type BootReport } from "./errands.ts";
import { inlineSecretFiles, inlineSecretName, type PodOrder, podName, templateOf } from "./manifest.ts";
import { Annotation, Label, ownLabels } from "./names.ts";
import { explainEarlyEnd } from "./plan.ts";
import {
  explainObstacle,
  hasEnded,
  isHopeless,
  type Owner,
  type PodView,
  said,
  type Word,
  whyLost,
} from "./pod-view.ts";

// The door listens a moment after its container has started, and a new Pod's policy may lag.
const FIRST_KNOCK_MS = 20;
const LONGEST_KNOCK_MS = 1000;
const DOOR_PATIENCE_MS = 60_000;

/** What has been asked of the cluster. A Sandbox's Pod has no uid until its controller has made it. */
export interface Ordered {
  name: string;
  route: string;
  uid: string;
  owner: Owner | null;
  /** Otherwise another call made it. */
  isNew?: boolean;
}

export interface Opened {
  pod: PodView;
  report: BootReport;
  /** How long that took to fetch. */
  exchangeMs: number;
}

type Made = { metadata: V1ObjectMeta; spec: { podTemplate?: V1PodTemplateSpec } };

function failed(why: string): HoldfastError {
  return new HoldfastError("boot_failed", why);
}

/** A Secret is made after what owns it, so that none can be left behind. */
export async function addSecrets(
  cluster: Cluster,
  { id, spec }: PodOrder,
  { name, route, uid, owner }: Ordered,
): Promise<void> {
  const ownerReferences = [
    { name, ...(owner ? { kind: "Sandbox", ...owner } : { kind: "Pod", apiVersion: "v1", uid }) },
  ];
  const labels = { ...ownLabels(cluster.settings.instance, "sandbox"), [Label.box]: id };
  const add = (secret: string, stringData: Record<string, string>) =>
    cluster.api
      .create(SECRETS, { metadata: { name: secret, labels, ownerReferences }, immutable: true, stringData })
      .catch(nullIfStatus(409));
  const inline = inlineSecretFiles(spec);
  await Promise.all([
    add(route, doorFiles(cluster.authority, route)),
    Object.keys(inline).length > 0 && add(inlineSecretName(route), inline),
  ]);
}

/** It cannot start before `addSecrets`. */
export async function orderPod(cluster: Cluster, order: PodOrder): Promise<Ordered> {
  const { api, settings, pods } = cluster;
  const fresh = newRouteId();
  const [name, podTemplate] = [podName(order, fresh), templateOf(settings, order, fresh)];
  const pod: V1Pod = { metadata: { ...podTemplate.metadata, name }, spec: podTemplate.spec };
  const make = async (): Promise<Ordered> => {
    const apiVersion = order.generation === null ? null : await cluster.sandboxVersion();
    // A Sandbox's controller would keep a refusal to itself, as for a quota.
    if (apiVersion) await api.create(PODS, pod, { dryRun: "All" }).catch(nullIfStatus(409));
    const sandbox = { apiVersion, kind: "Sandbox", metadata: pod.metadata, spec: { podTemplate } };
    const [kind, object] = apiVersion ? [sandboxes(apiVersion), sandbox] : [PODS, pod];
    const made = (await api.create<Made>(kind, object).catch(nullIfStatus(409))) ?? (await api.get<Made>(kind, name));
    if (!made) throw failed("Its Pod was deleted as it was being made. Try again.");
    const { uid = "", annotations = {} } = made.metadata;
    const route = annotations[Annotation.route] ?? fresh;
    const identity = apiVersion ? { uid: "", owner: { apiVersion, uid } } : { uid, owner: null };
    return { name, route, ...identity, isNew: route === fresh };
  };
  // A quota would refuse it before the cluster saw that it is there.
  return pods.ofBox(order.id).find((each) => each.name === name) ?? make();
}

/** Some obstacles show only as events: a disk that cannot be attached, or a network that cannot be made. */
async function lastWarning({ api }: Cluster, { uid }: PodView): Promise<string | undefined> {
  let last: CoreV1Event | undefined;
  await api
    .list<CoreV1Event>(EVENTS, { fieldSelector: `involvedObject.uid=${uid},type=Warning` }, (event) => {
      last = event;
    })
    .catch(ignore);
  return last && printable(said({ reason: last.reason ?? "", message: last.message ?? "" }));
}

async function explainDelay(cluster: Cluster, pod: PodView | undefined): Promise<string> {
  const late = `within ${exactDuration(cluster.settings.startTimeoutMs)}`;
  if (!pod)
    return `No Pod came of its Sandbox ${late}. Ask the cluster's operator whether their controller is running.`;
  if (pod.obstacle) return explainObstacle(pod.obstacle);
  const warning = await lastWarning(cluster, pod);
  return `Its Pod did not start ${late}${warning ? ` (${warning})` : ""}. Try again, or ask the cluster's operator.`;
}

function refuseIfEnded(pod: PodView, { spec }: PodOrder): void {
  const lost = whyLost(pod);
  if (lost) throw failed(lost);
  if (pod.end) throw failed(explainEarlyEnd(pod.end, spec));
  if (pod.doorEnd) throw failed(`Its Pod's door ended as it started (${said(pod.doorEnd)}).`);
  if (hasEnded(pod)) throw failed("Its Pod ended as it started.");
}

async function awaitContainers(cluster: Cluster, order: PodOrder, { route }: Ordered): Promise<PodView> {
  const { pods, settings } = cluster;
  let pod: PodView | undefined;
  const pull: Partial<Word> = {};
  const until = (ms: number, isEnough: (pod: PodView) => unknown) =>
    pods.until(order.id, ms, () => {
      pod = pod ? pods.known(order.id, pod.uid) : pods.ofBox(order.id).find((each) => each.route === route);
      // Older kubelets say why only this once.
      if (pod?.obstacle?.reason === "ErrImagePull") pull.message = pod.obstacle.message;
      const isSettled = pod && (hasEnded(pod) || whyLost(pod) || pod.doorEnd || isHopeless(pod));
      return pod && (isSettled || (pod.isBoxUp && pod.isDoorUp && pod.ip) || isEnough(pod)) ? pod : undefined;
    });
  const isUnplaced = ({ obstacle }: PodView) => obstacle?.reason === "Unschedulable";
  const deadline = performance.now() + settings.startTimeoutMs;
  let found = await until(settings.startTimeoutMs, isUnplaced);
  // A node may be on its way, or a claim about to be bound.
  if (found && isUnplaced(found) && (await until(settings.schedulingTimeoutMs, (each) => !isUnplaced(each))))
    found = await until(deadline - performance.now(), () => false);
  if (!found) throw failed(await explainDelay(cluster, pod));
  refuseIfEnded(found, order);
  const { obstacle } = found;
  if (!obstacle) return found;
  throw failed(explainObstacle({ ...obstacle, ...(isHopeless(found) && pull) }));
}

export async function openPod(cluster: Cluster, order: PodOrder, ordered: Ordered): Promise<Opened> {
  const pod = await awaitContainers(cluster, order, ordered);
  const deadline = performance.now() + DOOR_PATIENCE_MS;
  for (let pauseMs = FIRST_KNOCK_MS; ; pauseMs = Math.min(1.5 * pauseMs, LONGEST_KNOCK_MS)) {
    const [door, began] = [cluster.doorOf(pod), performance.now()];
    try {
      return { pod, report: await askReport(door), exchangeMs: performance.now() - began };
    } catch (error) {
      refuseIfEnded(cluster.pods.known(pod.boxId, pod.uid) ?? pod, order);
      const wayOut = "Ask the cluster's operator whether its network lets gateways reach sandboxes.";
      if (performance.now() > deadline) throw failed(`${errorMessage(error)} ${wayOut}`);
    }
    await sleep(pauseMs);
  }
}
