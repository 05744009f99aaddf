// The seam between the lifecycle and a way of isolating boxes. Only drivers know paths and process ids.
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { NetworkEvent } from "../api/network.ts";
import type { ExitStatus, StopReason, StreamName } from "../api/types.ts";
import type { IdMap } from "../keeper/id-map.ts";
import type { Place } from "../keeper/place.ts";
import type { Tail } from "../keeper/process.ts";
import type { BoxSpec } from "./spec.ts";

/** How one generation ended. Times are in ms. */
export interface Ending {
  reason: StopReason;
  /** Null if it was lost. */
  exit: ExitStatus | null;
  startedAt: number | null;
  finishedAt: number | null;
  /** What ended a virtual machine or a Pod under its box. */
  problem?: string;
}

/**
 * The last generation that booted. With no ending it was last known to be up, which only a dial can confirm. If its keeper
 * has gone, `exited` is how it was about to end.
 */
export type Observation = { generation: number; exited?: Ending } & (
  | { ending: Ending }
  | { ending: null; pid: number | null }
);

export interface BootRequest {
  id: string;
  name: string;
  spec: BoxSpec;
  generation: number;
  /** Otherwise the box ends with this process. */
  detach: boolean;
  /** For whatever of a best-effort policy could not be had, and for a machine that has to be emulated. */
  onWarning(message: string): void;
  /** A box that is not detached needs this process to supervise it. It may ask more than once. */
  onSummons(): void;
}

export interface Capabilities {
  /** Whether every box can run processes as several users, with no subordinate ids. */
  manyUsers: boolean;
}

/** Where a box's files lie on the host. Only the keeper's tools may open a place, as the box controls what is in it. */
export interface BoxStorage {
  ids: IdMap;
  /** It goes with the box, which cannot see it. Until the first boot it may be missing. */
  folder: string;
  /** It holds `upper`, an overlay's changes to the image; or else `root`, a whole copy of it. */
  files: Place;
  /** For the mount of that index, if it is for review. Its `upper` is an overlay's changes to the host's folder. */
  review(index: number): Place;
}

/** A keeper that runs nothing and is no generation, for the files of a box that is not up. */
export interface Helper {
  stream: Duplex;
  /** Resolves once it has gone, which it does when the stream closes. */
  gone: Promise<void>;
}

/** The way to a Pod's door. Its certificates are for that Pod alone. */
export interface PodAddress {
  driver: "kubernetes";
  host: string;
  route: string;
  /** These are in PEM. */
  ca: string;
  cert: string;
  key: string;
}

/** How a process that has neither a box's record nor its driver reaches its keeper. It is JSON. */
export type KeeperAddress = { driver: "namespace"; folder: string } | PodAddress;

/** A box's network events. Each call of `next` gives those that have come since the last. */
export interface Journal {
  next(): NetworkEvent[] | Promise<NetworkEvent[]>;
  close(): void;
}

/** Every call is idempotent, and one that names a generation does nothing to a later one. */
export interface Driver {
  /** How long a keeper is to wait for a client whose link is lost: 0 where only the client's death loses one. */
  readonly holdMs: number;
  /** Otherwise the box has only one id, which is its user's. */
  hasRoot(spec: BoxSpec): boolean;
  /** Makes ready for a new box, or throws if this driver could never boot it. */
  admit(spec: BoxSpec): Promise<void>;
  /**
   * Boots a keeper, which runs nothing until told. Resolves to false if that generation has booted before, or if
   * something else has the box for now.
   */
  boot(request: BootRequest): Promise<boolean>;
  /** Null if something else has the box for now. */
  bootHelper(box: Pick<BootRequest, "id" | "name" | "spec">): Promise<Helper | null>;
  /** A byte stream to the box's keeper, or null if it has none. */
  dial(id: string): Promise<Socket | null>;
  /** Null if it is known to have no keeper. */
  addressOf(id: string): Promise<KeeperAddress | null>;
  /** Null if the box has never booted. Throws if it cannot be observed. */
  observe(id: string): Promise<Observation | null>;
  /** Adds what the driver knows to an end that a keeper has announced. */
  explainEnd?(id: string, generation: number, ending: Ending): Promise<Ending>;
  /** The main command's last output, once that generation has ended. */
  lastOutput(id: string, generation: number): Promise<Record<StreamName, Tail> | undefined>;
  /** It goes with the box. */
  openJournal(id: string): Journal;
  /** Resolves when nothing is left running of that generation. It does not keep Node alive. */
  watch(id: string, generation: number): Promise<void>;
  kill(id: string, generation: number): Promise<void>;
  /** Kills the box and deletes its files. */
  destroy(id: string): Promise<void>;
}

/** One whose boxes' files are on this machine, which images, volumes, snapshots and review need. */
export interface HostDriver extends Driver {
  capabilities(): Capabilities;
  storageOf(id: string, spec: BoxSpec): BoxStorage;
  /** The folders that the box's root starts from, top first, made ready if they are not. */
  layersOf(spec: BoxSpec): Promise<string[]>;
}
