import type { Abortable } from "./types.ts";

export interface DiffOptions extends Abortable {
  paths?: readonly string[];
}

export type ApplyOptions = DiffOptions;

export interface Change {
  path: string;
}

export interface Diff {
  changes: Change[];
  patch: string;
}

export interface ApplyResult {
  changes: Change[];
}
