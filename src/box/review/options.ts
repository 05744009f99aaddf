import * as check from "../check.ts";

export const DIFF_OPTIONS = { signal: check.signal, paths: check.words };
export const APPLY_OPTIONS = DIFF_OPTIONS;

export type DiffRequest = check.Checked<typeof DIFF_OPTIONS>;
export type ApplyRequest = check.Checked<typeof APPLY_OPTIONS>;
