// What all of a gateway's orgs share of a cluster: the API, the copy of its Pods, and the ways to their doors.
import type { Socket } from "node:net";
import type { Authority } from "../../../egress/tls/authority.ts";
import { SharedCalls } from "../../../support/async.ts";
import { RecentMap } from "../../../support/recent-map.ts";
import { Door } from "./address.ts";
import { type ClusterApi, type Kind, PODS } from "./api.ts";
import { addressOfDoor } from "./door.ts";
import { PodMirror } from "./mirror.ts";
import { ownLabels, selectorOf } from "./names.ts";
import type { PodView } from "./pod-view.ts";
import type { ClusterSettings } from "./settings.ts";

const SANDBOX_GROUP = "agents.x-k8s.io";
// Those whose podTemplate is known to be what it is here, best first.
const SANDBOX_VERSIONS = ["v1beta1", "v1alpha1"];
// It is asked again only when a Pod is to be made.
const DISCOVERY_LIFE_MS = 60_000;
// Making one again takes a millisecond or two.
const MAX_DOORS = 256;
// By then its keeper has gone, or has run nothing, and its door has nothing to finish. With 0, the object would go while
// its containers ran on.
const REMOVAL_GRACE_SECONDS = 1;

export function sandboxes(apiVersion: string): Kind {
  return { apiVersion, plural: "sandboxes" };
}

export class Cluster {
  readonly settings: ClusterSettings;
  readonly authority: Authority;
  readonly api: ClusterApi;
  readonly pods: PodMirror;
  readonly #doors = new RecentMap<string, Door>(MAX_DOORS);
  readonly #discovering = new SharedCalls<string[]>();
  /** By the Pod's uid. A node that has died would leave them open for a long while. */
  readonly #sockets = new Map<string, Set<Socket>>();
  #discovered = { versions: [] as string[], until: 0 };

  constructor(api: ClusterApi, settings: ClusterSettings, authority: Authority, onChange: (pod: PodView) => void) {
    this.settings = settings;
    this.authority = authority;
    this.api = api;
    this.pods = new PodMirror(this.api, selectorOf(ownLabels(settings.instance, "sandbox")), onChange);
  }

  doorOf({ ip, route }: PodView): Door {
    const [host, known] = [ip ?? "", this.#doors.get(route)];
    const door = known?.address.host === host ? known : new Door(addressOfDoor(this.authority, host, route));
    this.#doors.set(route, door);
    return door;
  }

  /** Null if no keeper is behind its door. */
  async dial(pod: PodView): Promise<Socket | null> {
    const socket = await this.doorOf(pod).dialKeeper();
    if (!socket) return null;
    const sockets = this.#sockets.get(pod.uid) ?? new Set();
    this.#sockets.set(pod.uid, sockets.add(socket));
    return socket.once("close", () => sockets.delete(socket) && sockets.size === 0 && this.#sockets.delete(pod.uid));
  }

  /** For a Pod that has gone. */
  hangUp(uid: string): void {
    for (const socket of this.#sockets.get(uid) ?? []) socket.destroy();
  }

  /** The `apiVersion` of the Sandbox resources that are to make Pods, or null if the gateway makes them itself. */
  async sandboxVersion(): Promise<string | null> {
    if (!this.settings.usesSandboxes) return null;
    if (Date.now() > this.#discovered.until) {
      const versions = await this.#discovering.run("", () => this.api.versionsOf(SANDBOX_GROUP));
      this.#discovered = { versions, until: Date.now() + DISCOVERY_LIFE_MS };
    }
    const best = SANDBOX_VERSIONS.find((version) => this.#discovered.versions.includes(version));
    return best ? `${SANDBOX_GROUP}/${best}` : null;
  }

  /** Its Sandbox goes first, or that would make it again. Its Secrets follow by themselves. */
  async remove({ name, uid, owner }: Pick<PodView, "name" | "uid" | "owner">): Promise<void> {
    if (owner) await this.api.remove(sandboxes(owner.apiVersion), name, owner.uid);
    if (uid) await this.api.remove(PODS, name, uid, REMOVAL_GRACE_SECONDS);
  }
}
