// What must be known of boxes when their Pods have gone. All of a cluster's gateways share it.
import type { StreamName } from "../../../api/types.ts";
import type { Tail } from "../../../keeper/process.ts";
import type { Ending, Journal } from "../../driver.ts";
import type { Owner } from "./pod-view.ts";

export type Output = Record<StreamName, Tail>;

/** The Pod of a box's last generation. Nothing runs in one until it is entered here. */
export interface PodEntry {
  generation: number;
  route: string;
  name: string;
  uid: string;
  owner: Owner | null;
  ending: Ending | null;
}

export interface PodLedger {
  read(boxId: string): Promise<PodEntry | null>;
  /** For a Pod that serves a box's files before its first start. Only the first is kept, until `begin`. */
  stage(boxId: string, pod: Pick<PodEntry, "route" | "uid">): Promise<void>;
  stagedUid(boxId: string): Promise<string | undefined>;
  /** False if that generation or a later one has been entered, or the box has gone. */
  begin(boxId: string, entry: Omit<PodEntry, "ending">): Promise<boolean>;
  /** False if its end has been recorded already. */
  end(boxId: string, generation: number, ending: Ending, output: Output | undefined): Promise<boolean>;
  output(boxId: string, generation: number): Promise<Output | undefined>;
  openJournal(boxId: string): Journal;
}
