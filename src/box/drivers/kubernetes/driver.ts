// One org's boxes as Pods. The ledger says which Pod is a box's and how it ended, and a Pod is deleted only after that.
import type { Socket } from "node:net";
import { HoldfastError } from "../../../api/errors.ts";
import { KeeperConnection } from "../../../keeper/connection.ts";
import { killedStatus } from "../../../keeper/messages.ts";
import { type Deferred, deferred, ignore, SharedCalls, within } from "../../../support/async.ts";
import { logged } from "../../../support/log.ts";
import type { BootRequest, Driver, Ending, Helper, Journal, KeeperAddress, Observation } from "../../driver.ts";
import type { BoxSpec } from "../../spec.ts";
import { isShut } from "./address.ts";
import { admit } from "./admission.ts";
import type { Cluster } from "./cluster.ts";
import { endingOf, withCause } from "./endings.ts";
import { askRemains, type PodRemains } from "./errands.ts";
import type { Output, PodEntry, PodLedger } from "./ledger.ts";
import { GRACE_SECONDS } from "./manifest.ts";
import { hasEnded, type PodView, said, whyLost } from "./pod-view.ts";
import { type Box, type Learn, Starter } from "./starter.ts";

// A kubelet notices a container's end within a second or so.
const STATUS_PATIENCE_MS = 10_000;
// For a Pod that has stopped answering, which the cluster may be about to explain.
const EXPLANATION_PATIENCE_MS = 1000;
// A kubelet that evicts a Pod says so only when the door has ended too, which takes the Pod's whole grace.
const CAUSE_PATIENCE_MS = GRACE_SECONDS * 1000 + STATUS_PATIENCE_MS;
const ABORT_PATIENCE_MS = 5000;
const REMAINS_TRIES = 3;
const UNREACHED = "Its Pod could not be reached, and has been deleted. It may run on until its node hears of that.";

export class KubernetesDriver implements Driver {
  // Long enough for a door to be dialled again.
  readonly holdMs = 10_000;
  readonly #cluster: Cluster;
  readonly #ledger: PodLedger;
  readonly #starter: Starter;
  readonly #concluding = new SharedCalls<void>();
  /** By box. */
  readonly #watched = new Map<string, { generation: number; ended: Deferred<void> }>();

  constructor(cluster: Cluster, orgId: string, ledger: PodLedger, learn: Learn) {
    this.#cluster = cluster;
    this.#ledger = ledger;
    this.#starter = new Starter(cluster, orgId, ledger, learn);
  }

  hasRoot(): boolean {
    return true;
  }

  async admit(spec: BoxSpec): Promise<void> {
    admit(spec);
  }

  boot(request: BootRequest): Promise<boolean> {
    return this.#starter.boot(request);
  }

  bootHelper(box: Box): Promise<Helper | null> {
    return this.#starter.bootHelper(box);
  }

  async observe(id: string): Promise<Observation | null> {
    const entry = (await this.#find(id))?.entry;
    if (!entry) return null;
    const { generation, ending } = entry;
    // It is process 1 where it is.
    return ending ? { generation, ending } : { generation, ending, pid: 1 };
  }

  async explainEnd(id: string, generation: number, ending: Ending): Promise<Ending> {
    // In this order, since a Pod that a gateway deletes has been recorded by then.
    const pods = this.#cluster.pods.ofBox(id);
    const entry = await this.#ledger.read(id);
    if (entry?.generation !== generation) return ending;
    const pod = pods.find(({ uid }) => uid === entry.uid);
    if (entry.ending) return entry.ending;
    const explained = pod && ending.reason === "lost" ? await this.#untilExplained(pod) : undefined;
    return withCause(ending, explained ?? pod);
  }

  async dial(id: string): Promise<Socket | null> {
    const { entry, pod } = (await this.#find(id)) ?? {};
    if (!entry || !pod) return null;
    if (pod.doorEnd) {
      const wayOut = "It may be running still, but nothing can reach it";
      throw new HoldfastError("unavailable", `Its Pod's door has ended (${said(pod.doorEnd)}). ${wayOut}.`);
    }
    const socket = await this.#cluster.dial(pod).catch(async (error) => {
      // A kubelet that kills a whole Pod tells of that only when it has taken it apart.
      const patienceMs = isShut(error) ? STATUS_PATIENCE_MS : EXPLANATION_PATIENCE_MS;
      return (await this.#until(pod, patienceMs, hasEnded)) ? null : Promise.reject(error);
    });
    if (socket) return this.#track(socket, entry, pod);
    await this.#conclude(id, entry, pod);
    if (!(await this.#find(id))?.pod) return null;
    throw new HoldfastError("unavailable", "Its keeper takes no more connections for now.");
  }

  async addressOf(id: string): Promise<KeeperAddress | null> {
    const pod = (await this.#find(id))?.pod;
    return pod ? this.#cluster.doorOf(pod).address : null;
  }

  lastOutput(id: string, generation: number): Promise<Output | undefined> {
    return this.#ledger.output(id, generation);
  }

  openJournal(id: string): Journal {
    return this.#ledger.openJournal(id);
  }

  /** Each end of a Pod makes every gateway observe its box, which is what resolves this. */
  async watch(id: string, generation: number): Promise<void> {
    const known = this.#watched.get(id);
    if (known && known.generation > generation) return;
    if (known?.generation === generation) return known.ended.promise;
    const ended = deferred<void>();
    known?.ended.resolve();
    this.#watched.set(id, { generation, ended });
    await this.observe(id);
    return ended.promise;
  }

  async kill(id: string, generation: number): Promise<void> {
    const { entry, pod } = (await this.#find(id)) ?? {};
    if (!entry || !pod || entry.generation > generation) return;
    if (await this.#abort(pod)) await this.#conclude(id, entry, pod);
    const times = { startedAt: null, finishedAt: Date.now() };
    const ending: Ending = { reason: "killed", exit: killedStatus(), problem: UNREACHED, ...times };
    if (await this.#ledger.end(id, entry.generation, ending, undefined)) {
      this.#cluster.hangUp(entry.uid);
      await this.#cluster.remove(entry);
    }
    await this.observe(id);
  }

  async destroy(id: string): Promise<void> {
    const [entry, pods] = [await this.#ledger.read(id), this.#cluster.pods];
    const running = entry && !entry.ending ? entry : null;
    const pod = running && (await pods.confirm(id, running.name, running.uid));
    if (pod && !hasEnded(pod)) await this.#abort(pod);
    const others = pods.ofBox(id).filter(({ uid, deletingAt }) => uid !== running?.uid && deletingAt === null);
    await Promise.all([running ?? [], others].flat().map((each) => this.#cluster.remove(each)));
    if (running) this.#cluster.hangUp(running.uid);
    this.#release(id);
  }

  /** `pod` is there only while the box runs. An end that the cluster knows of is recorded first. */
  async #find(id: string): Promise<{ entry: PodEntry; pod?: PodView } | null> {
    for (;;) {
      const watched = this.#watched.get(id);
      const entry = await this.#ledger.read(id);
      const isOver = !entry || entry.generation > (watched?.generation ?? 0) || !!entry.ending;
      if (isOver && watched && this.#watched.get(id) === watched) this.#release(id);
      if (!entry || entry.ending) return entry && { entry };
      const pod = await this.#cluster.pods.confirm(id, entry.name, entry.uid);
      if (pod && !hasEnded(pod)) return { entry, pod };
      await this.#conclude(id, entry, pod);
    }
  }

  #release(id: string): void {
    this.#watched.get(id)?.ended.resolve();
    this.#watched.delete(id);
  }

  /** A keeper that hangs up has usually ended, which its door can tell sooner than the cluster. */
  #track(socket: Socket, entry: PodEntry, pod: PodView): Socket {
    const check = async () => {
      if (!(await this.#ledger.read(pod.boxId))?.ending) await this.#conclude(pod.boxId, entry, pod);
      await this.observe(pod.boxId);
    };
    return socket.once("end", () => socket.writableEnded || check().catch(ignore));
  }

  #until({ boxId, uid }: PodView, ms: number, isSo: (pod: PodView) => boolean): Promise<PodView | undefined> {
    const { pods } = this.#cluster;
    return pods.until(boxId, ms, () => [pods.known(boxId, uid)].find((pod) => pod && isSo(pod)));
  }

  #untilExplained(seen: PodView): Promise<PodView | undefined> {
    return this.#until(seen, CAUSE_PATIENCE_MS, (pod) => !!whyLost(pod) || pod.isOver);
  }

  /** Whether its keeper is known to have gone. */
  async #abort(pod: PodView): Promise<boolean> {
    const socket = await this.#cluster.dial(pod).catch(ignore);
    if (!socket) return socket === null;
    const keeper = new KeeperConnection(socket);
    const aborting = keeper.abort().then(() => true);
    return !!(await within(ABORT_PATIENCE_MS, aborting).finally(() => keeper.close()));
  }

  /** Null if the keeper lives, and undefined if its door cannot be asked. */
  async #remainsOf(seen: PodView): Promise<PodRemains | null | undefined> {
    for (let tries = 0; tries < REMAINS_TRIES; tries++) {
      if (!(this.#cluster.pods.known(seen.boxId, seen.uid) ?? seen).isDoorUp) break;
      const remains = await askRemains(this.#cluster.doorOf(seen)).catch(() => undefined);
      if (remains !== undefined) return remains;
    }
    return undefined;
  }

  /** Records the end of a keeper that has gone, and then deletes its Pod. It does nothing to one that may live. */
  #conclude(id: string, entry: PodEntry, seen: PodView | null): Promise<void> {
    const current = () => this.#cluster.pods.known(id, entry.uid) ?? seen;
    const isCertain = !seen || hasEnded(current() ?? seen);
    return this.#concluding.run(`${entry.uid} ${isCertain}`, async () => {
      const remains = seen && (await this.#remainsOf(seen));
      // Its door may have been killed with it.
      if (seen && remains === undefined) await this.#until(seen, STATUS_PATIENCE_MS, hasEnded);
      if (!remains && !isCertain) return;
      // Only the cluster knows what killed it.
      if (seen && remains && !remains.finishedAt) await this.#until(seen, STATUS_PATIENCE_MS, hasEnded);
      if (seen && (remains ? remains.reason === "lost" : current()?.doorEnd)) await this.#untilExplained(seen);
      const ending = endingOf(entry.name, current(), remains ?? null);
      if (!(await this.#ledger.end(id, entry.generation, ending, remains?.output))) return;
      // If this fails, the sweeper tries again.
      this.#cluster.remove(entry).catch(logged("pod_removal_failed", { pod: entry.name }));
    });
  }
}
