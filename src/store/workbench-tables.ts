// The workbench's tables. The rows that have a host's id are its partition, with the bindings of its terminals.
import type { Listed } from "./tables.ts";

interface Made extends Listed {
  id: string;
  creator_id: string;
  creator: string;
  created_at: number;
}

export interface HostRow extends Made {
  name: string;
  record: string;
}

export interface TerminalRow extends Made {
  /** It has one of these two. */
  host_id: string | null;
  box_id: string | null;
  /** "starting" until its keeper is known to have it, and "closing" until its keeper is known to have ended it. */
  stage: "starting" | "started" | "exited" | "closing";
  pid: number | null;
  exit_code: number | null;
  cols: number;
  /** "rows" is a word of SQL's. */
  lines: number;
  record: string;
}

interface OfMember {
  org_id: string;
  member_id: string;
}

/** It has panes' ids, and no terminal's. */
export interface LayoutRow extends OfMember {
  revision: number;
  record: string;
}

export interface BindingRow extends OfMember {
  pane: string;
  terminal_id: string;
  bound_at: number;
}

/** One of the three is set. A workspace's repositories outlast its root. */
export interface PlaceColumns {
  host_id: string | null;
  box_id: string | null;
  workspace_id: string | null;
}

export interface RepositoryRow extends Listed, PlaceColumns {
  id: string;
  name: string;
  path: string;
  created_at: number;
}

/** A link that signs one browser in, with the standing of the token that made it. */
export interface SignInRow {
  hash: string;
  token_id: string;
  expires_at: number;
}

export interface WorkbenchTables {
  hosts: HostRow;
  terminals: TerminalRow;
  layouts: LayoutRow;
  bindings: BindingRow;
  repositories: RepositoryRow;
  sign_ins: SignInRow;
}
