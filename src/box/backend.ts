// The seam under Runtime and Box: the lifecycle's calls, and a way to reach a keeper.

import type { ImageInfo, Images } from "../api/images.ts";
import type { NetworkEvent } from "../api/network.ts";
import type { ApplyResult, Diff } from "../api/review.ts";
import type { BoxInfo } from "../api/types.ts";
import type { Volumes } from "../api/volumes.ts";
import type { Route } from "../keeper/process.ts";
import type { NetworkChange } from "./network/options.ts";
import type { ApplyRequest, DiffRequest } from "./review/options.ts";
import type { BoxSpec, CreateRequest, ForkRequest, SnapshotRequest } from "./spec.ts";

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

/** What boxes are made from, and what is made of their files. */
export interface Contents {
  images(): Promise<Images>;
  volumes(): Promise<Volumes>;
  snapshot(box: BoxRef, name: string | null, request: SnapshotRequest): Promise<ImageInfo>;
  /** Creates a box for each request, all from one moment's files, and starts none. */
  fork(box: BoxRef, requests: ForkRequest[], signal: AbortSignal | undefined): Promise<BoxRef[]>;
  diff(box: BoxRef, request: DiffRequest): Promise<Diff>;
  apply(box: BoxRef, request: ApplyRequest): Promise<ApplyResult>;
}

export interface Backend {
  readonly contents: Contents;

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
