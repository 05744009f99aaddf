// A box of this driver's, as a process sees it that has only its address.
import type { Socket } from "node:net";
import type { NetworkEvent } from "../../../api/network.ts";
import { bootId } from "../../../support/machine.ts";
import type { KeeperAddress } from "../../driver.ts";
import { JournalWriter } from "../../network/journal.ts";
import { connectIn } from "./socket.ts";

export const JOURNAL_FILE = "events";

export interface Reach {
  /** Null if the box has no keeper. */
  dial(): Promise<Socket | null>;
  record(event: NetworkEvent): void;
  close(): void;
}

/** Addresses mean the same to processes for which this is the same: those of one user, on one machine. */
export function vantage(): string {
  return `namespace ${bootId()} ${process.geteuid?.()}`;
}

export function reach({ folder }: KeeperAddress): Reach {
  const journal = new JournalWriter(`${folder}/${JOURNAL_FILE}`);
  return { dial: () => connectIn(folder), record: (event) => journal.append(event), close: () => journal.close() };
}
