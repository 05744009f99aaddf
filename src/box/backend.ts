// The seam under Runtime and Box: the lifecycle's calls, and a way to reach a keeper.

import type { ImageInfo, Images } from "../api/images.ts";
import type { NetworkEvent } from "../api/network.ts";
import type { ApplyResult, Diff } from "../api/review.ts";
import type { BoxInfo } from "../api/types.ts";
import type { Volumes } from "../api/volumes.ts";
import type { Command } from "../keeper/messages.ts";
import type { Route } from "../keeper/process.ts";
import type { ExecWish } from "./commands.ts";
import type { NetworkChange } from "./network/options.ts";
import type { ApplyRequest, DiffRequest } from "./review/options.ts";
import type { BoxSpec, CreateRequest, ForkRequest, SnapshotRequest } from "./spec.ts";
import type { TermsChange } from "./terms.ts";

/** A backend hands these out, with whatever else it needs, and is given only its own back. */
export interface Named {
  id: string;
  name: string;
}

/** What never changes about a box, and its spec as it was when this was read: its policy may have changed since. */
export interface BoxRef extends Named {
  /** In ISO 8601. */
  createdAt: string;
  spec: BoxSpec;
}

export interface Found<Ref = BoxRef> {
  ref: Ref;
  info: BoxInfo;
}

/** What a handle has to know of its box without asking. */
export interface Traits {
  cwd: string;
  isJob: boolean;
  /** The folders of this machine that the box can write to. */
  sharedFolders: string[];
}

export interface BootOptions {
  /** Overrides the box's own setting, for this boot. */
  detach?: boolean;
  /** The one that is meant. If that has run by now, or a later one has, nothing boots. */
  generation?: number | undefined;
}

/** The use of a keeper that can serve a box's files. */
export interface FilesLease {
  route: Route;
  release(): Promise<void>;
}

/** What boxes are made from, and what is made of their files. */
export interface Contents<Ref extends Named = Named> {
  images(): Promise<Images>;
  volumes(): Promise<Volumes>;
  snapshot(box: Ref, name: string | null, request: SnapshotRequest): Promise<ImageInfo>;
  /** Creates a box for each request, all from one moment's files, and starts none. */
  fork(box: Ref, requests: ForkRequest[], signal: AbortSignal | undefined): Promise<Ref[]>;
  diff(box: Ref, request: DiffRequest): Promise<Diff>;
  apply(box: Ref, request: ApplyRequest): Promise<ApplyResult>;
}

export interface Backend<Ref extends Named = Named> {
  readonly contents: Contents<Ref>;

  create(request: CreateRequest): Promise<Ref>;
  find(nameOrId: string): Promise<Found<Ref> | null>;
  list(labels: Record<string, string>): Promise<BoxInfo[]>;
  inspect(box: Ref): Promise<BoxInfo>;

  /** Boots the box unless it is up, and runs nothing. This and the next two resolve to the generation. */
  prepare(box: Ref, options: BootOptions): Promise<number>;
  start(box: Ref, options: BootOptions): Promise<number>;
  restart(box: Ref, graceMs: number, options: BootOptions): Promise<number>;
  /** Resolves to the generation that this call stopped, or null if none was up. */
  stop(box: Ref, graceMs: number): Promise<number | null>;
  /** Ends the box at once, even if its keeper does not answer. */
  kill(box: Ref): Promise<void>;
  wait(box: Ref, signal: AbortSignal | undefined): Promise<BoxInfo>;
  remove(box: Ref, force: boolean): Promise<void>;
  /** For a box that cannot be found because its record is damaged. False, with nothing done, for any other. */
  removeDamaged(nameOrId: string): Promise<boolean>;

  /** Resolves to false if that generation is on its way out. */
  setPaused(box: Ref, generation: number, paused: boolean): Promise<boolean>;
  /** Whether a gateway stopped that generation, and any since, only for being idle. */
  wasIdled(box: Ref, generation: number): Promise<boolean>;
  changeTerms(box: Ref, change: TermsChange): Promise<BoxInfo>;

  traitsOf(box: Ref): Traits;
  commandFor(box: Ref, argv: readonly string[], wish: ExecWish): Promise<Command>;
  /** One of the keeper's own programs, as the box's user. */
  workerFor(box: Ref, program: Command["program"], words: readonly string[]): Promise<Command>;

  /** It is in force when this resolves. */
  changeNetwork(box: Ref, change: NetworkChange): Promise<void>;
  events(box: Ref, follow: boolean, signal: AbortSignal | undefined): AsyncGenerator<NetworkEvent>;

  route(box: Ref, generation: number): Route;
  /** Works on a box in any state, and never runs its main command. */
  leaseFiles(box: Ref): Promise<FilesLease>;

  /** Ends the box if it would end with this client anyway. */
  release(box: Ref): Promise<void>;
  /** Releases every box. */
  close(): Promise<void>;
}
