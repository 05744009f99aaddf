// Boots one org's Pods. Any number of gateways may ask for the same boot, and the ledger says whose Pod counts.
import type { Socket } from "node:net";
import { isDeepStrictEqual } from "node:util";
import { HoldfastError } from "../../../api/errors.ts";
import { ignore, SharedCalls } from "../../../support/async.ts";
import { errorCode } from "../../../support/failures.ts";
import { logged } from "../../../support/log.ts";
import { quoted } from "../../../support/text.ts";
import type { BootRequest, Helper } from "../../driver.ts";
import type { BoxSpec } from "../../spec.ts";
import { explainShortfall } from "../namespace/landlock.ts";
import type { Cluster } from "./cluster.ts";
import { checkFence } from "./fence-check.ts";
import { type Findings, furnish } from "./furnish.ts";
import { addSecrets, type Opened, type Ordered, openPod, orderPod } from "./launch.ts";
import type { PodLedger } from "./ledger.ts";
import { type PodOrder, podName } from "./manifest.ts";
import { hasEnded, type PodView } from "./pod-view.ts";

// A Pod that has been deleted holds its name until its node has said that it is gone.
const LEAVING_PATIENCE_MS = 30_000;
const FILES_LOST =
  "Any files that were copied into it before this start are lost, as the Pod that had them has gone or no longer fits.";

export type Box = Pick<BootRequest, "id" | "name" | "spec">;

/** Puts what a boot has learnt in the box's record, unless `spec` has another user by then. */
export type Learn = (box: Box, findings: Findings) => Promise<void>;

export class Starter {
  readonly #cluster: Cluster;
  readonly #orgId: string;
  readonly #ledger: PodLedger;
  readonly #learn: Learn;
  readonly #boots = new SharedCalls<boolean>();
  readonly #stagings = new SharedCalls<PodView | null>();

  constructor(cluster: Cluster, orgId: string, ledger: PodLedger, learn: Learn) {
    [this.#cluster, this.#orgId, this.#ledger, this.#learn] = [cluster, orgId, ledger, learn];
  }

  boot({ id, name, spec, generation, onWarning }: BootRequest): Promise<boolean> {
    const order = { orgId: this.#orgId, id, name, spec, generation };
    const enter = async ({ pod, report, exchangeMs }: Opened) => {
      const canary = { address: report.callersAddress, port: this.#cluster.settings.membersPort, exchangeMs };
      await Promise.all([checkFence(this.#cluster.doorOf(pod), canary), this.#furnish(order, { pod, report })]);
      const { route, uid, owner } = pod;
      if (!(await this.#ledger.begin(id, { generation, route, name: pod.name, uid, owner }))) return null;
      for (const step of report.skipped) onWarning(explainShortfall(step, spec.restrictions) ?? step.message);
      return pod;
    };
    return this.#boots.run(`${id} ${generation}`, async () => {
      const staged = generation === 1 && (await this.#ledger.stagedUid(id));
      const pod = await this.#withPod(order, enter);
      if (!pod) return false;
      if (staged && staged !== pod.uid) onWarning(FILES_LOST);
      for (const other of this.#cluster.pods.ofBox(id))
        if (other.generation === generation && other.uid !== pod.uid && other.deletingAt === null)
          this.#cluster.remove(other).catch(logged("pod_removal_failed"));
      return true;
    });
  }

  /**
   * A box that has never started gets its first Pod early, so that what is copied into it is there when it does. A
   * stopped one has only its volumes left.
   */
  async bootHelper({ id, name, spec }: Box): Promise<Helper | null> {
    const entry = await this.#ledger.read(id);
    if (entry && !entry.ending) return null;
    if (entry && !spec.mounts.length) throw rootGoneError(name);
    const order = { orgId: this.#orgId, id, name, spec, generation: entry ? null : 1 };
    const open = () => this.#withPod(order, (opened) => this.#furnish(order, opened).then(() => opened.pod));
    const pod = await (entry ? open() : this.#stagings.run(id, open));
    if (!pod) return null;
    if (!entry) await this.#ledger.stage(id, pod);
    const release = () => (entry ? this.#cluster.remove(pod).catch(logged("pod_removal_failed")) : undefined);
    const stream = await this.#dial(pod).catch(async (error) => {
      await release();
      throw error;
    });
    return { stream, gone: new Promise((resolve) => stream.once("close", resolve)).then(release) };
  }

  async #dial(pod: PodView): Promise<Socket> {
    const stream = await this.#cluster.dial(pod);
    if (stream) return stream;
    throw new HoldfastError("boot_failed", "Its keeper ended as it started. Try again.");
  }

  async #furnish(order: PodOrder, { pod, report }: Pick<Opened, "pod" | "report">): Promise<void> {
    const { user, image }: BoxSpec = order.spec;
    const findings = await furnish(await this.#dial(pod), order.spec, report);
    if (!isDeepStrictEqual(findings, { user, image })) await this.#learn(order, findings);
  }

  async #hasBooted({ id, generation }: PodOrder): Promise<boolean> {
    return generation !== null && ((await this.#ledger.read(id))?.generation ?? 0) >= generation;
  }

  /** Null if someone else has booted that generation. A Pod that comes to nothing is taken back. */
  async #withPod(order: PodOrder, use: (opened: Opened) => Promise<PodView | null>): Promise<PodView | null> {
    const cluster = this.#cluster;
    // In this order: a Pod is entered before it can run, so one that has ended and is not in the ledger never ran.
    const dead = cluster.pods.ofBox(order.id).find((pod) => pod.name === podName(order, "") && isDoomed(pod));
    if (await this.#hasBooted(order)) return null;
    if (dead) await this.#clearAway(dead);
    let ordered: Ordered | undefined;
    try {
      ordered = await orderPod(cluster, order);
      await addSecrets(cluster, order, ordered);
      const pod = await use(await openPod(cluster, order, ordered));
      if (!pod) await this.#takeBack(order, ordered);
      return pod;
    } catch (error) {
      if (ordered && !this.#isWorthKeeping(order, ordered, error)) await this.#takeBack(order, ordered).catch(ignore);
      if (await this.#hasBooted(order)) return null;
      throw error;
    }
  }

  #podOf({ id }: PodOrder, ordered: Ordered): PodView | undefined {
    return this.#cluster.pods.ofBox(id).find(({ route }) => route === ordered.route);
  }

  /** One that is up may have been given files. And after a fault that passes, another gateway may be about to enter it. */
  #isWorthKeeping(order: PodOrder, ordered: Ordered, error: unknown): boolean {
    const pod = this.#podOf(order, ordered);
    if (order.generation === null || !pod?.isBoxUp || isDoomed(pod)) return false;
    return !ordered.isNew || errorCode(error) === "unavailable";
  }

  async #clearAway(pod: PodView): Promise<void> {
    const { pods } = this.#cluster;
    await this.#cluster.remove(pod);
    if (await pods.until(pod.boxId, LEAVING_PATIENCE_MS, () => !pods.has(pod) || undefined)) return;
    const wayOut = "Its node may be down. Try again, or ask the cluster's operator to delete it by force";
    throw new HoldfastError("unavailable", `The Pod of its last try, ${pod.name}, will not go. ${wayOut}.`);
  }

  async #takeBack(order: PodOrder, ordered: Ordered): Promise<void> {
    if ((await this.#ledger.read(order.id))?.route === ordered.route) return;
    const find = () => this.#podOf(order, ordered);
    await this.#cluster.remove(find() ?? ordered);
    // So that a try which follows at once does not take it for sound.
    await this.#cluster.pods.until(order.id, LEAVING_PATIENCE_MS, () => find()?.deletingAt !== null || undefined);
  }
}

function isDoomed(pod: PodView): boolean {
  return hasEnded(pod) || pod.deletingAt !== null || pod.doorEnd !== null;
}

function rootGoneError(name: string): HoldfastError {
  return new HoldfastError(
    "unsupported",
    `Box ${quoted(name)} is stopped, and its files went with its Pod. In a cluster, only volumes and a workspace's home ` +
      "outlast a stop.",
  );
}
