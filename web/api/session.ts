// Signing in and out.
import type { OperationName } from "../../src/api/operations/all.ts";
import { type Me, mayCall } from "../shell/context.ts";
import { Store } from "../support/store.ts";
import { asFailure, call, request } from "./client.ts";
import { currentOrg, isRefused, keepProof } from "./credentials.ts";

/** `me.org` is the org that the page acts in, which for a platform admin need not be their own. */
export const session = new Store<{ me: Me; ownOrg: string } | null>(null);

export function can(operation: OperationName): boolean {
  const me = session.get()?.me;
  return !!me && mayCall(me, operation);
}

/** A platform admin's name has their own org before it, in any other. */
export function isOwn({ created_by }: { created_by: string }): boolean {
  const { me, ownOrg } = session.get() ?? {};
  return created_by === (me?.org === ownOrg ? me?.name : `${ownOrg}/${me?.name}`);
}

/** The code of a sign-in link or an invite. It is taken out of the address bar, and so out of the history. */
export function takeCode(): string {
  const code = location.hash.slice(1);
  history.replaceState(null, "", "/");
  return code;
}

async function orgFor(me: Me): Promise<string> {
  const chosen = currentOrg.get();
  if (!me.platform_admin || !chosen || chosen === me.org) return me.org;
  try {
    return (await call("orgs.get", {})).name;
  } catch (error) {
    if (asFailure(error).code === "not_found") return me.org;
    throw error;
  }
}

export async function loadSession(): Promise<void> {
  const me = await call("whoami", {});
  currentOrg.set(await orgFor(me));
  const loaded = { me: { ...me, org: currentOrg.get() }, ownOrg: me.org };
  if (JSON.stringify(loaded) !== JSON.stringify(session.get())) session.set(loaded);
  isRefused.set(false);
}

export async function signIn(given: { code: string } | { token: string }): Promise<void> {
  const response = await request("/session", { method: "POST", body: JSON.stringify(given) });
  keepProof((await response.json()).proof);
  // Nothing that was shown to the last person may stay.
  if (session.get()) location.reload();
  else await loadSession();
}

export async function signOut(): Promise<void> {
  await request("/session", { method: "DELETE" });
  keepProof(null);
  location.reload();
}

export function switchOrg(name: string): void {
  currentOrg.set(name);
  location.reload();
}
