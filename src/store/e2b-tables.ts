// What a gateway keeps for the clients of E2B's SDK.
import type { Listed } from "./tables.ts";

export interface E2bSandboxRow {
  box_id: string;
  /** As it was asked for. */
  template: string;
  record: string;
}

/** A token that has been given a way in to a sandbox. A signed URL names neither, so it is tried against each. */
export interface E2bGrantRow {
  box_id: string;
  token_id: string;
  position: string;
}

export interface E2bSnapshotRow extends Listed {
  /** The image's. It is a snapshot for as long as the name stands for `digest`. */
  name: string;
  digest: string;
  sandbox_id: string;
}

export interface E2bTables {
  e2b_sandboxes: E2bSandboxRow;
  e2b_grants: E2bGrantRow;
  e2b_snapshots: E2bSnapshotRow;
}
