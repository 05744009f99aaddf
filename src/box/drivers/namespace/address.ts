// A box of this driver's, as a process sees it that has only its address.
import type { Socket } from "node:net";
import type { NetworkEvent } from "../../../api/network.ts";
import { JournalWriter } from "../../network/journal.ts";
import { connectIn } from "./socket.ts";

export const JOURNAL_FILE = "events";

export interface Reach {
  /** Null if the box has no keeper. */
  dial(): Promise<Socket | null>;
  record(event: NetworkEvent): void;
  close(): void;
}

export function reach(folder: string): Reach {
  const journal = new JournalWriter(`${folder}/${JOURNAL_FILE}`);
  return { dial: () => connectIn(folder), record: (event) => journal.append(event), close: () => journal.close() };
}
