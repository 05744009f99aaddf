// A gateway's copy of its installation's Pods, kept by one watch. Nothing here asks the server about one Pod unless its
// caller has reason to think that the copy is behind.
import { setTimeout as pause } from "node:timers/promises";
import type { V1Pod, V1Status } from "@kubernetes/client-node";
import { ignore } from "../../../support/async.ts";
import { errorMessage } from "../../../support/failures.ts";
import { log } from "../../../support/log.ts";
import { RecentMap } from "../../../support/recent-map.ts";
import { ApiFailure, type ClusterApi, PODS } from "./api.ts";
import { type PodView, viewOf } from "./pod-view.ts";

// The server ends a watch after this. One that outlasts it is on a connection that has died in silence.
const WATCH_SECONDS = 300;
const OVERRUN_MS = 30_000;
const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 5000;
// For as long as it takes to record why each went.
const MAX_DEPARTED = 4096;
const GONE = 410;

export class PodMirror {
  readonly #api: ClusterApi;
  readonly #selector: string;
  /** By box, and then by uid. */
  readonly #pods = new Map<string, Map<string, PodView>>();
  readonly #departed = new RecentMap<string, PodView>(MAX_DEPARTED);
  /** By box. */
  readonly #waiters = new Map<string, Set<() => void>>();
  readonly #onChange: (pod: PodView) => void;
  /** Null when all has to be listed again. */
  #version: string | null = null;

  constructor(api: ClusterApi, selector: string, onChange: (pod: PodView) => void) {
    this.#api = api;
    this.#selector = selector;
    this.#onChange = onChange;
  }

  /** Resolves once it has them all, and follows them until `signal` aborts. */
  async start(signal: AbortSignal): Promise<void> {
    await this.#list();
    void this.#follow(signal);
  }

  all(): PodView[] {
    return [...this.#pods.values()].flatMap((pods) => [...pods.values()]);
  }

  ofBox(boxId: string): PodView[] {
    return [...(this.#pods.get(boxId)?.values() ?? [])];
  }

  /** One that has just been deleted is still known, as it last was. */
  known(boxId: string, uid: string): PodView | undefined {
    return this.#pods.get(boxId)?.get(uid) ?? this.#departed.get(uid);
  }

  has({ boxId, uid }: PodView): boolean {
    return !!this.#pods.get(boxId)?.has(uid);
  }

  /** For a Pod that is known to have been made. Null if it has gone, and left no trace here. */
  async confirm(boxId: string, name: string, uid: string): Promise<PodView | null> {
    const known = this.known(boxId, uid);
    if (known) return known;
    // Another gateway may have made it a moment ago. It is not kept, since the watch may have heard more meanwhile.
    const pod = await this.#api.get<V1Pod>(PODS, name);
    return this.known(boxId, uid) ?? (pod?.metadata?.uid === uid ? viewOf(pod) : null);
  }

  /** Resolves to the first that `look` finds, now or after a change to that box's Pods; or undefined after `ms`. */
  until<T>(boxId: string, ms: number, look: () => T | undefined): Promise<T | undefined> {
    return new Promise((resolve) => {
      const waiters = this.#waiters.get(boxId) ?? new Set();
      const settle = (found: T | undefined) => {
        clearTimeout(timer);
        if (waiters.delete(check) && waiters.size === 0) this.#waiters.delete(boxId);
        resolve(found);
      };
      const check = () => {
        const found = look();
        if (found !== undefined) settle(found);
      };
      const timer = setTimeout(settle, ms, undefined).unref();
      this.#waiters.set(boxId, waiters.add(check));
      check();
    });
  }

  #put(pod: PodView): void {
    this.#pods.set(pod.boxId, (this.#pods.get(pod.boxId) ?? new Map()).set(pod.uid, pod));
    this.#tell(pod);
  }

  #drop(last: PodView): void {
    const pod = { ...last, isOver: true, isBoxUp: false, isDoorUp: false, deletingAt: last.deletingAt ?? Date.now() };
    const pods = this.#pods.get(pod.boxId);
    if (pods?.delete(pod.uid) && pods.size === 0) this.#pods.delete(pod.boxId);
    this.#departed.set(pod.uid, pod);
    this.#tell(pod);
  }

  #tell(pod: PodView): void {
    for (const check of [...(this.#waiters.get(pod.boxId) ?? [])]) check();
    this.#onChange(pod);
  }

  async #list(): Promise<void> {
    const unseen = new Map(this.all().map((pod) => [pod.uid, pod]));
    const version = await this.#api.list<V1Pod>(PODS, { labelSelector: this.#selector }, (object) => {
      const pod = viewOf(object);
      unseen.delete(pod.uid);
      this.#put(pod);
    });
    for (const pod of unseen.values()) this.#drop(pod);
    this.#version = version;
  }

  async #watch(resourceVersion: string, closing: AbortSignal): Promise<void> {
    const over = new AbortController();
    const end = () => over.abort();
    const timer = setTimeout(end, WATCH_SECONDS * 1000 + OVERRUN_MS).unref();
    closing.addEventListener("abort", end);
    let failure: ApiFailure | undefined;
    const hear = (type: string, object: V1Pod) => {
      if (over.signal.aborted) return;
      if (type === "ERROR") {
        const { code = 0, message = "" } = object as V1Status;
        failure = new ApiFailure(code, message);
        return end();
      }
      this.#version = object.metadata?.resourceVersion ?? this.#version;
      if (type === "DELETED") this.#drop(viewOf(object));
      else if (type !== "BOOKMARK") this.#put(viewOf(object));
    };
    const query = { labelSelector: this.#selector, resourceVersion, allowWatchBookmarks: "true" };
    await this.#api.watch(PODS, { ...query, timeoutSeconds: `${WATCH_SECONDS}` }, hear, over.signal).finally(() => {
      clearTimeout(timer);
      closing.removeEventListener("abort", end);
    });
    if (failure) throw failure;
  }

  async #follow(signal: AbortSignal): Promise<void> {
    for (let failures = 0; !signal.aborted; ) {
      try {
        if (this.#version === null) await this.#list();
        await this.#watch(this.#version ?? "", signal);
        failures = 0;
      } catch (error) {
        // The server no longer has that version, or, as after a restore, has yet to reach it.
        const isOutOfStep = error instanceof ApiFailure && (error.status === GONE || /Too large/.test(error.message));
        if (isOutOfStep) this.#version = null;
        if (isOutOfStep) log("info", "pods_listed_again");
        else if (failures === 0) log("warn", "watch_failed", { error: errorMessage(error) });
        failures = isOutOfStep ? 0 : failures + 1;
      }
      const ms = Math.min(FIRST_PAUSE_MS * 2 ** failures, LONGEST_PAUSE_MS) * (0.5 + Math.random());
      await pause(ms, null, { signal, ref: false }).catch(ignore);
    }
  }
}
