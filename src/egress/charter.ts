// What a supervisor is told of a box. It keeps nothing that must outlast it.
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { Inference, NetworkEvent, PublishedPort } from "../api/network.ts";
import type { KeeperConnection } from "../keeper/connection.ts";
import type { Fence } from "../policy/fence.ts";
import type { Entry } from "../policy/model.ts";
import type { Authority } from "./tls/authority.ts";
import type { BoundSecret } from "./tunnel.ts";
import type { ProxySettings } from "./upstream/proxy.ts";

/** One revision of all that decides a box's connections. */
export interface Charter {
  revision: number;
  entries: Entry[];
  secrets: BoundSecret[];
  inference: Inference | null;
  ports: Required<PublishedPort>[];
  hostPorts: number[];
  /** What the host's alias stands for. */
  hostAddresses: string[];
  proxy: ProxySettings;
  /** Null for a box that has never had a connection to inspect. */
  authority: Authority | null;
  /** PEM texts. */
  extraCas: string[];
  /** A second policy that all traffic must pass too. It grants nothing, and an empty one allows nothing. */
  ceiling?: Entry[] | null;
  /** Addresses that no policy can allow. `proxy` is not held to it, so that must be the operator's own. */
  fence?: Fence;
  /** A new connection to the gateway's API, for port 80 of GATEWAY_HOST. No policy, ceiling or fence applies. */
  gateway?: () => Promise<Socket>;
}

export const NO_PROXY: ProxySettings = { https: null, http: null, none: "" };

/** It allows nothing. */
export function emptyCharter(revision: number): Charter {
  const nothing = { entries: [], secrets: [], ports: [], hostPorts: [], hostAddresses: [], extraCas: [] };
  return { ...nothing, revision, inference: null, proxy: NO_PROXY, authority: null };
}

/** A box, as it is handed to a supervisor. */
export interface Ward {
  /** A new stream to its keeper, or null if it has gone. */
  dial(): Promise<Socket | null>;
  /** That revision or a later one. Connections wait for as long as this does. */
  load(revision: number): Promise<Charter>;
  /** Never throws. */
  record(event: NetworkEvent): void;
  /** Connects to a port on the box's own localhost. */
  enter(keeper: KeeperConnection, port: number): Promise<Duplex>;
}
