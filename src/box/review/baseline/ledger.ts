// What has been applied. For those paths it takes the baseline's place, as the last state that both sides agreed on.
import type { Form } from "../../../support/stored.ts";
import { readStored, writeStored } from "./stored.ts";

/** All that can differ at a path: "" for nothing, "directory", or a type, a mode and a SHA-256. */
export type Signature = string;

interface Stored {
  agreed: [string, Signature][];
  begun: [string, Signature[]][];
  emptied: string[];
  rules: [string, string][];
  unlinked: [string, string][];
  drafts: string[];
}

const PAIRS: Form = [Array.isArray];
const FORM: Form = {
  agreed: PAIRS,
  begun: PAIRS,
  emptied: ["string"],
  rules: PAIRS,
  unlinked: PAIRS,
  drafts: ["string"],
};

export class Ledger {
  readonly agreed: Map<string, Signature>;
  /** The states in which an apply that did not finish may have left a path. */
  readonly begun: Map<string, Signature[]>;
  /** Folders that the box deleted, once that is applied. What is put in them later is none of the box's business. */
  readonly emptied: Set<string>;
  /** Each .gitignore as it was before the box's was applied. */
  readonly rules: Map<string, string>;
  /** By inode: the ctime that a file with several names got when an apply took one of them. */
  readonly unlinked: Map<string, string>;
  /** What an apply may have left lying in the real folder. */
  drafts: string[];
  readonly #path: string;

  constructor(state: string) {
    this.#path = `${state}/applied.json`;
    const stored = readStored<Stored>(this.#path, FORM);
    this.agreed = new Map(stored?.agreed);
    this.begun = new Map(stored?.begun);
    this.emptied = new Set(stored?.emptied);
    this.rules = new Map(stored?.rules);
    this.unlinked = new Map(stored?.unlinked);
    this.drafts = stored?.drafts ?? [];
  }

  agree(path: string, signature: Signature): void {
    this.agreed.set(path, signature);
    this.begun.delete(path);
  }

  save(): void {
    writeStored(this.#path, {
      agreed: [...this.agreed],
      begun: [...this.begun],
      emptied: [...this.emptied],
      rules: [...this.rules],
      unlinked: [...this.unlinked],
      drafts: this.drafts,
    } satisfies Stored);
  }
}
