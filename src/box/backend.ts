// The seam under Runtime and Box: the lifecycle's calls, and a way to reach a keeper.

import type { NetworkEvent } from "../api/network.ts";
import type { BoxInfo } from "../api/types.ts";
import type { Route } from "../keeper/process.ts";
import type { NetworkChange } from "./network/options.ts";
import type { BoxSpec, CreateRequest } from "./spec.ts";

/** What never changes about a box, and its spec as it was when this was read: its policy may have changed since. */
export interface BoxRef {
  id: string;
  name: string;
  /** In ISO 8601. */
  createdAt: string;
  spec: BoxSpec;
}

export interface Found {
  ref: BoxRef;
  info: BoxInfo;
}

export interface BootOptions {
  /** Overrides the box's own setting, for this boot. */
  detach?: boolean;
}

/** The use of a keeper that can serve a box's files. */
export interface FilesLease {
  route: Route;
  release(): Promise<void>;
}

export interface Backend {
  create(request: CreateRequest): Promise<BoxRef>;
  find(nameOrId: string): Promise<Found | null>;
  list(labels: Record<string, string>): Promise<BoxInfo[]>;
  inspect(box: BoxRef): Promise<BoxInfo>;

  /** Boots the box unless it is up, and runs nothing. This and the next two resolve to the generation. */
  prepare(box: BoxRef, options: BootOptions): Promise<number>;
  start(box: BoxRef, options: BootOptions): Promise<number>;
  restart(box: BoxRef, graceMs: number, options: BootOptions): Promise<number>;
  /** Resolves to the generation that this call stopped, or null if none was up. */
  stop(box: BoxRef, graceMs: number): Promise<number | null>;
  /** Ends the box at once, even if its keeper does not answer. */
  kill(box: BoxRef): Promise<void>;
  wait(box: BoxRef, signal: AbortSignal | undefined): Promise<BoxInfo>;
  remove(box: BoxRef, force: boolean): Promise<void>;

  currentSpec(box: BoxRef): Promise<BoxSpec>;
  /** It is in force when this resolves. */
  changeNetwork(box: BoxRef, change: NetworkChange): Promise<void>;
  events(box: BoxRef, follow: boolean, signal: AbortSignal | undefined): AsyncGenerator<NetworkEvent>;

  route(box: BoxRef, generation: number): Route;
  /** Works on a box in any state, and never runs its main command. */
  leaseFiles(box: BoxRef): Promise<FilesLease>;

  /** Ends the box if it would end with this client anyway. */
  release(box: BoxRef): Promise<void>;
  /** Releases every box. */
  close(): Promise<void>;
}
