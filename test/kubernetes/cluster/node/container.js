// The life of one of a Pod's containers: waiting for what it needs, running, being probed, restarting and stopping.
import { containerId } from "../layout.js";
import { invocationOf } from "./invocation.js";
import { Obstacle } from "./obstacle.js";
import { pause, retryDelayMs } from "./pause.js";
import { verdictsOf } from "./probes.js";
import { startTask } from "./task.js";
import { bindsOf } from "./volumes.js";

// A kubelet's back-offs begin at 10 s, and double up to 5 minutes.
const PULL_ERROR_SHOWN_MS = 300;
const PULL_BACK_OFF_MS = 10_000;
const restartDelayMs = (restarts) => (restarts === 0 ? 0 : Math.min(500 * 2 ** restarts, 10_000));

export class Container {
  /** As in the Pod's status. */
  status;
  #spec;
  #isInit;
  #onChange;
  #stopping = new AbortController();
  /** The current run, as { task, over, isTerminating }. */
  #run = null;
  #deadline = Number.POSITIVE_INFINITY;

  constructor(pod, spec, onChange) {
    this.#spec = spec;
    this.#isInit = !!pod.spec.initContainers?.includes(spec);
    this.#onChange = onChange;
    const state = { waiting: { reason: pod.spec.initContainers ? "PodInitializing" : "ContainerCreating" } };
    this.status = {
      name: spec.name,
      image: spec.image,
      imageID: "",
      state,
      ready: false,
      started: false,
      restartCount: 0,
    };
  }

  get hasSucceeded() {
    return this.status.state.terminated?.exitCode === 0;
  }

  /** Resolves when it has ended for good. `site` is { node, pod, holder, volumes, sharedBinds }. */
  async run(site) {
    const { restartPolicy } = site.pod.spec;
    const { signal } = this.#stopping;
    for (let restartCount = 0; ; restartCount++) {
      const prepared = await this.#prepare(site);
      if (signal.aborted) return;
      const terminated = await this.#runOnce(site, prepared, restartCount);
      const isDone = terminated.exitCode === 0 && (this.#isInit || restartPolicy === "OnFailure");
      if (isDone || restartPolicy === "Never" || signal.aborted)
        return this.#set({ state: { terminated }, started: false, ready: isDone && this.#isInit });
      const waiting = {
        reason: "CrashLoopBackOff",
        message: `back-off restarting failed container=${this.#spec.name}`,
      };
      this.#set({ state: { waiting }, lastState: { terminated }, started: false, ready: false });
      await pause(restartDelayMs(restartCount), signal);
    }
  }

  /** It is killed at `deadline`, in ms, or at an earlier one that it was given. */
  stop(deadline) {
    if (deadline >= this.#deadline) return;
    this.#deadline = deadline;
    this.#stopping.abort();
    if (this.#run) this.#terminate(this.#run, this.#deadline);
  }

  /** What a kubelet reports of a container that was stopped while it waited. */
  giveUp() {
    if (this.status.state.terminated) return;
    const message = "The container could not be located when the pod was terminated";
    const unknown = { exitCode: 137, reason: "ContainerStatusUnknown", message };
    this.#set({ state: { terminated: this.status.lastState?.terminated ?? unknown } });
  }

  #set(changes) {
    this.status = { ...this.status, ...changes };
    this.#onChange();
  }

  async #prepare({ node, pod }) {
    const { signal } = this.#stopping;
    for (let failures = 0; !signal.aborted; failures++) {
      try {
        const image = await node.images.provide(pod, this.#spec);
        return { image, invocation: await invocationOf(node.api, pod, this.#spec, image) };
      } catch (error) {
        if (!(error instanceof Obstacle)) throw error;
        this.#set({ state: { waiting: { reason: error.reason, message: error.message } } });
        await (error.reason === "ErrImagePull" ? this.#backOff(error) : pause(retryDelayMs(failures), signal));
      }
    }
  }

  async #backOff(error) {
    await pause(PULL_ERROR_SHOWN_MS, this.#stopping.signal);
    const message = `Back-off pulling image "${this.#spec.image}": ErrImagePull: ${error.message}`;
    this.#set({ state: { waiting: { reason: "ImagePullBackOff", message } } });
    await pause(PULL_BACK_OFF_MS, this.#stopping.signal);
  }

  async #runOnce({ node, pod, holder, volumes, sharedBinds }, { image, invocation }, restartCount) {
    const target = { folder: node.folder, pod, container: this.#spec };
    const binds = [...sharedBinds(this.#spec), ...bindsOf(this.#spec, volumes)];
    const task = await startTask({ ...target, image, invocation, binds, holder });
    const run = { task, over: new AbortController(), isTerminating: false, stopSignal: image.config.StopSignal };
    this.#run = run;
    const containerID = `stand-in://${containerId(pod, this.#spec.name)}-${restartCount}`;
    this.#set({ state: { running: { startedAt: task.startedAt } }, containerID, imageID: image.id, restartCount });
    if (this.#stopping.signal.aborted) this.#terminate(run, this.#deadline);
    else if (!this.#isInit) this.#probe(target, run);
    const terminated = await task.ended;
    run.over.abort();
    this.#run = null;
    return { ...terminated, containerID };
  }

  async #probe(target, run) {
    const { startupProbe, readinessProbe, livenessProbe } = this.#spec;
    const verdicts = (probe) => (probe ? verdictsOf(target, probe, run.over.signal) : [true]);
    const restart = () => {
      if (!run.isTerminating) this.#terminate(run, Date.now() + target.pod.spec.terminationGracePeriodSeconds * 1000);
    };
    for await (const hasStarted of verdicts(startupProbe)) {
      if (!hasStarted) return restart();
      break;
    }
    if (run.over.signal.aborted) return;
    this.#set({ started: true });
    const watchReadiness = async () => {
      for await (const ready of verdicts(readinessProbe)) if (ready !== this.status.ready) this.#set({ ready });
    };
    watchReadiness();
    for await (const isAlive of verdicts(livenessProbe)) if (!isAlive) return restart();
  }

  async #terminate(run, deadline) {
    const { task, over } = run;
    pause(Math.max(deadline - Date.now(), 0), over.signal).then(() => task.signal("SIGKILL"));
    if (run.isTerminating || deadline <= Date.now()) return;
    run.isTerminating = true;
    await pause((this.#spec.lifecycle?.preStop?.sleep?.seconds ?? 0) * 1000, over.signal);
    task.signal(run.stopSignal ?? "SIGTERM");
  }
}
