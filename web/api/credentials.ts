// The page's half of a session. The other half is a cookie that it cannot read.
import { keptStore, Store } from "../support/store.ts";

const PROOF_KEY = "holdfast.proof";

/** The org that calls act in. Each of the browser's tabs has its own. */
export const currentOrg = keptStore("org", "", sessionStorage);

/** The gateway has refused the session. */
export const isRefused = new Store(false);

/** It is read each time, since a sign-in in another tab replaces both halves. */
export function proof(): string {
  return localStorage.getItem(PROOF_KEY) ?? "";
}

export function keepProof(value: string | null): void {
  if (value === null) localStorage.removeItem(PROOF_KEY);
  else localStorage.setItem(PROOF_KEY, value);
}
