// The seam between the lifecycle and a way of isolating boxes. Only drivers know paths and process ids.
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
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
  /** What ended a virtual machine under its box. */
  problem?: string;
}

/** The last generation that booted. With no ending it was last known to be up, which only a dial can confirm. */
export type Observation = { generation: number } & ({ ending: Ending } | { ending: null; pid: number | null });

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

/** How a process that has neither a box's record nor its driver reaches its keeper. It is JSON. */
export type KeeperAddress = { driver: "namespace"; folder: string };

/** Every call is idempotent, and one that names a generation does nothing to a later one. */
export interface Driver {
  capabilities(): Capabilities;
  /** Makes ready for a new box, or throws if this driver could never boot it. */
  admit(spec: BoxSpec): Promise<void>;
  /**
   * Boots a keeper, which runs nothing until told. Resolves to false if that generation has booted before, or if
   * something else has the box for now.
   */
  boot(request: BootRequest): Promise<boolean>;
  /** Null if something else has the box for now. */
  bootHelper(id: string, spec: BoxSpec): Promise<Helper | null>;
  /** A byte stream to the box's keeper, or null if it has none. */
  dial(id: string): Promise<Socket | null>;
  addressOf(id: string): KeeperAddress;
  /** Null if the box has never booted. Throws if it cannot be observed. */
  observe(id: string): Promise<Observation | null>;
  /** The main command's last output, once that generation has ended. */
  lastOutput(id: string, generation: number): Promise<Record<StreamName, Tail> | undefined>;
  storageOf(id: string, spec: BoxSpec): BoxStorage;
  /** The folders that the box's root starts from, top first, made ready if they are not. */
  layersOf(spec: BoxSpec): Promise<string[]>;
  /** Where the box's network events are kept. It goes with the box. */
  journalFile(id: string): string;
  /** Resolves when nothing is left running of that generation. It does not keep Node alive. */
  watch(id: string, generation: number): Promise<void>;
  kill(id: string, generation: number): Promise<void>;
  /** Kills the box and deletes its files. */
  destroy(id: string): Promise<void>;
}
