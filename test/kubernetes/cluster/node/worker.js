// The life of one Pod on the node, from its binding to its final deletion.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { unless } from "../api.js";
import { podFolder } from "../layout.js";
import { outputOf } from "../programs.js";
import { coalesce } from "./coalesce.js";
import { Container } from "./container.js";
import { openNamespaces, writeNetworkFiles } from "./namespaces.js";
import { Obstacle } from "./obstacle.js";
import { pause, retryDelayMs } from "./pause.js";
import { statusOf } from "./status.js";
import { makeEmptyFolder, prepareVolumes } from "./volumes.js";

// Changes that come within this time share one write, since a write costs more than starting a container does.
const GATHER_MS = 15;

export class PodWorker {
  #node;
  #pod;
  #folders;
  #inits;
  #mains;
  #status;
  #published;
  #podIP;
  #hasNetwork = false;
  #hasEnded = false;
  #isGone = false;
  #deleting = new AbortController();
  #done;

  /** `node` is { api, folder, network, images }. */
  constructor(node, pod) {
    this.#node = node;
    this.#pod = pod;
    this.#folders = { disk: podFolder(node.folder, pod), memory: podFolder("/dev/shm", pod) };
    const containersOf = (specs = []) => specs.map((spec) => new Container(pod, spec, this.#publish));
    [this.#inits, this.#mains] = [containersOf(pod.spec.initContainers), containersOf(pod.spec.containers)];
    this.#done = this.#live();
  }

  update(pod) {
    this.#pod = pod;
    if (this.#hasNetwork) this.#node.network.put(this.#current());
    const { deletionTimestamp, deletionGracePeriodSeconds } = pod.metadata;
    if (deletionTimestamp) this.#stop(Date.now() + deletionGracePeriodSeconds * 1000);
  }

  /** For a Pod that the API no longer has. Resolves when nothing is left of it but its logs. */
  forget() {
    this.#isGone = true;
    this.#stop(Date.now());
    return this.#done;
  }

  get #containers() {
    return [...this.#inits, ...this.#mains];
  }

  get #path() {
    return `/api/v1/namespaces/${this.#pod.metadata.namespace}/pods/${this.#pod.metadata.name}`;
  }

  #stop(deadline) {
    this.#deleting.abort();
    for (const container of this.#containers) container.stop(deadline);
  }

  /** The Pod with the status that it has now. */
  #current() {
    const [initContainerStatuses, containerStatuses] = [this.#inits, this.#mains].map((all) =>
      all.map((it) => it.status),
    );
    const facts = { podIP: this.#podIP, initContainerStatuses, containerStatuses, hasEnded: this.#hasEnded };
    this.#status = statusOf(this.#status, facts);
    return { ...this.#pod, status: this.#status };
  }

  #publish = coalesce(async () => {
    await sleep(GATHER_MS);
    const pod = this.#current();
    if (this.#isGone || JSON.stringify(pod.status) === this.#published) return;
    this.#published = JSON.stringify(pod.status);
    // Whoever sees that it is ready can then reach it by its Service.
    if (this.#hasNetwork) await this.#node.network.put(pod);
    // With the UID, this is refused for a later Pod of the same name.
    const patch = { metadata: { uid: pod.metadata.uid }, status: pod.status };
    await this.#node.api.patch(`${this.#path}/status`, patch, "strategic-merge").catch((error) => {
      if (error.status !== 404 && !error.message.includes("metadata.uid")) throw error;
    });
  });

  async #live() {
    const { signal } = this.#deleting;
    try {
      await this.#run();
    } catch (error) {
      console.error(`The stand-in node could not run ${this.#path}:`, error);
    }
    if (signal.aborted) for (const container of this.#containers) container.giveUp();
    this.#hasEnded = true;
    await this.#publish();
    if (!signal.aborted) await new Promise((resolve) => signal.addEventListener("abort", resolve));
    const options = { gracePeriodSeconds: 0, preconditions: { uid: this.#pod.metadata.uid } };
    if (!this.#isGone) await this.#node.api.delete(this.#path, options).catch(unless(404, 409));
    await outputOf(["rm", "-rf", ...Object.values(this.#folders)]);
  }

  async #run() {
    const volumes = await this.#waitForVolumes();
    if (!volumes) return;
    const { network } = this.#node;
    this.#podIP = network.newAddress();
    this.#hasNetwork = true;
    const pod = this.#current();
    const [fenced, opened] = [network.put(pod), openNamespaces(pod)];
    try {
      const [namespaces] = await Promise.all([opened, fenced]);
      const site = { node: this.#node, pod, holder: namespaces.pid, volumes, sharedBinds: this.#share(pod) };
      for (const container of this.#inits) {
        await container.run(site);
        if (!container.hasSucceeded) return;
      }
      await this.#runTogether(site);
    } finally {
      this.#hasNetwork = false;
      await opened.then((namespaces) => namespaces.close()).finally(() => network.drop(pod));
    }
  }

  /** If the node fails at one of them, the others are killed. */
  async #runTogether(site) {
    const runs = this.#mains.map((container) => container.run(site));
    try {
      await Promise.all(runs);
    } finally {
      for (const container of this.#mains) container.stop(Date.now());
      await Promise.allSettled(runs);
    }
  }

  async #waitForVolumes() {
    const { signal } = this.#deleting;
    for (let failures = 0; !signal.aborted; failures++) {
      try {
        return await prepareVolumes(this.#node.api, this.#pod, this.#folders);
      } catch (error) {
        if (!(error instanceof Obstacle)) throw error;
        this.#publish();
        await pause(retryDelayMs(failures), signal);
      }
    }
  }

  /** Gives what each container has mounted without asking for it. */
  #share(pod) {
    const files = Object.entries(writeNetworkFiles(makeEmptyFolder(this.#folders.disk, 0o755), pod));
    const shm = { source: makeEmptyFolder(join(this.#folders.memory, "shm"), 0o1777), target: "/dev/shm" };
    return ({ securityContext }) => [
      shm,
      ...files.map(([target, source]) => ({ source, target, readOnly: securityContext?.readOnlyRootFilesystem })),
    ];
  }
}
