// Records the ends that nobody is watching, and deletes the Pods that a gateway which died has left. Every gateway does
// this for every Pod, and the ledger lets only one of them act.
import type { Cluster } from "../../box/drivers/kubernetes/cluster.ts";
import { hasEnded, type PodView } from "../../box/drivers/kubernetes/pod-view.ts";
import { SqlPodLedger } from "../../store/pods.ts";
import { Gate } from "../../support/async.ts";
import { logged } from "../../support/log.ts";
import type { Gateway } from "../gateway.ts";

// Whoever has recorded an end deletes its Pod. This is for one that has not by then.
const SECOND_LOOK_MS = 10_000;
// A node that is drained ends all of its Pods at once.
const AT_ONCE = 8;

export class Sweeper {
  readonly #gateway: Gateway;
  readonly #gate = new Gate(AT_ONCE);
  /** By uid, each with the timer for its next look. */
  readonly #pending = new Map<string, NodeJS.Timeout>();
  /** The uids of the live Pods that have had their one check for strays, or are due for it. */
  readonly #checked = new Set<string>();

  constructor(gateway: Gateway) {
    this.#gateway = gateway;
  }

  /** For each change to a Pod. */
  hear(cluster: Cluster, pod: PodView): void {
    // Anyone who may make Pods there can give them our labels, and an org's id becomes part of a path.
    if (![pod.orgId, pod.boxId].every((id) => /^[0-9a-f]{12}$/.test(id))) return;
    if (hasEnded(pod) || pod.deletingAt !== null) {
      this.#checked.delete(pod.uid);
      this.#look(cluster, pod, false);
    } else if (!this.#checked.has(pod.uid)) {
      this.#checked.add(pod.uid);
      this.#checkLater(cluster, pod);
    }
  }

  #checkLater(cluster: Cluster, { boxId, uid, name }: PodView): void {
    const check = () => this.#gate.pass(() => this.#removeIfStray(cluster, boxId, uid));
    const delayMs = cluster.settings.startTimeoutMs + SECOND_LOOK_MS;
    setTimeout(() => check().catch(logged("sweep_failed", { pod: name })), delayMs).unref();
  }

  /** A helper that never got its Secret would hold its claims. A Sandbox that outlived its Pod makes another. */
  async #removeIfStray(cluster: Cluster, boxId: string, uid: string): Promise<void> {
    const pod = cluster.pods.known(boxId, uid);
    if (!pod || !this.#checked.has(uid) || this.#gateway.closing.aborted) return;
    const entry = await new SqlPodLedger(this.#gateway.database).read(boxId);
    const isPassedOver = entry && entry.generation >= pod.generation && entry.uid !== uid;
    if (pod.role === "helper" ? !pod.isBoxUp : isPassedOver) await cluster.remove(pod);
  }

  #look(cluster: Cluster, seen: PodView, isSecond: boolean): void {
    const { uid, boxId } = seen;
    const pod = cluster.pods.known(boxId, uid) ?? seen;
    if (this.#gateway.closing.aborted) return;
    clearTimeout(this.#pending.get(uid));
    const timer = setTimeout(() => this.#look(cluster, pod, true), SECOND_LOOK_MS).unref();
    this.#pending.set(uid, timer);
    const finish = (isDone: boolean) => {
      if (isDone && this.#pending.get(uid) === timer && this.#pending.delete(uid)) clearTimeout(timer);
    };
    if (!hasEnded(pod)) return;
    this.#gate.pass(() => this.#sweep(cluster, pod, isSecond)).then(finish, logged("sweep_failed", { pod: pod.name }));
  }

  /** Resolves to whether nothing more is to be done. A Pod that the ledger does not account for is left as it is. */
  async #sweep(cluster: Cluster, pod: PodView, mayRemove: boolean): Promise<boolean> {
    const { database, tenants } = this.#gateway;
    await tenants.of(pod.orgId).site.driver.observe(pod.boxId);
    const entry = await new SqlPodLedger(database).read(pod.boxId);
    const isGone = !cluster.pods.has(pod);
    if (isGone) cluster.hangUp(pod.uid);
    const isSpent = pod.role === "helper" || (entry?.generation ?? 0) >= pod.generation;
    if (isGone || !isSpent || pod.deletingAt !== null) return true;
    if (mayRemove) await cluster.remove(pod);
    return mayRemove;
  }
}
