import * as check from "../check.ts";

const SELECTION = { signal: check.signal, paths: check.words };

export const DIFF_OPTIONS = { ...SELECTION, patch: check.flag };
export const APPLY_OPTIONS = { ...SELECTION, commits: check.flag, reviewed: check.text };

export type DiffRequest = check.Checked<typeof DIFF_OPTIONS>;
export type ApplyRequest = check.Checked<typeof APPLY_OPTIONS>;
