// An org's secrets, as they are stored and as a workspace has them.
import { HoldfastError } from "../../api/errors.ts";
import type { Queries, SecretRow } from "../../store/tables.ts";
import { errorMessage } from "../../support/failures.ts";
import { listOf, parseJson, textOf } from "../../support/json.ts";
import { log } from "../../support/log.ts";
import { hashOf } from "../access/tokens.ts";
import type { Gateway } from "../gateway.ts";
import type { Org } from "../orgs/org.ts";
import type { Workspace } from "../workspaces/record.ts";
import { isUnderPrefix } from "./reference.ts";

export interface HeldSecret {
  name: string;
  value: string;
  /** With none, it is delivered as a file. */
  hosts: string[];
}

export function hostsOf({ hosts }: SecretRow): string[] {
  const listed = parseJson(hosts);
  // Taken for none, the value would be delivered.
  if (!Array.isArray(listed))
    throw new HoldfastError("corrupt", "A secret's hosts are damaged. Remove it, and set it again.");
  return listOf(listed).map(textOf);
}

/** Then it is supervisors that hold it. */
export function hasHosts({ hosts }: SecretRow): boolean {
  return hosts !== "[]";
}

export function secretNamed(queries: Queries, orgId: string, name: string): Promise<SecretRow | undefined> {
  return queries
    .selectFrom("secrets")
    .selectAll()
    .where("org_id", "=", orgId)
    .where("name", "=", name)
    .executeTakeFirst();
}

export function missingSecret(name: string): HoldfastError {
  return new HoldfastError(
    "not_found",
    `The org has no secret ${name}. An admin sets one with \`holdfast secret set ${name}\`.`,
  );
}

export async function secretRowsOf(queries: Queries, { orgId, secrets }: Workspace): Promise<SecretRow[]> {
  if (secrets.length === 0) return [];
  return queries.selectFrom("secrets").selectAll().where("org_id", "=", orgId).where("name", "in", secrets).execute();
}

/** One that cannot be opened is left out, and told to `onFailure`. */
export async function secretsOf(
  { database, vault }: Gateway,
  workspace: Workspace,
  onFailure?: (message: string) => void,
): Promise<HeldSecret[]> {
  const held: HeldSecret[] = [];
  for (const row of await secretRowsOf(database, workspace)) {
    try {
      held.push({
        name: row.name,
        hosts: hostsOf(row),
        value: await vault.unseal(row.sealed, `The secret ${row.name}`),
      });
    } catch (error) {
      onFailure?.(errorMessage(error));
    }
  }
  return held;
}

/** It stays the same when the value changes, so that programs which have read it go on working. */
export function placeholderOf({ id }: Workspace, name: string): string {
  return `holdfast-placeholder-${hashOf(`${id} ${name}`).slice(0, 32)}`;
}

export async function readReference(
  { secretDriver }: Gateway,
  org: Org,
  reference: string,
  signal: AbortSignal,
): Promise<string> {
  if (!secretDriver) {
    throw new HoldfastError(
      "unsupported",
      "This gateway reads no references. Give a value, or have it started with --secret-driver.",
    );
  }
  if (!isUnderPrefix(reference, org.settings.secret_prefixes)) {
    throw new HoldfastError(
      "permission_denied",
      "That reference is under none of the org's secret_prefixes. A platform admin grants those.",
    );
  }
  return secretDriver.read(reference, signal).catch((error) => {
    // What the program wrote may hold anything, so it is not logged either.
    if (!signal.aborted) log("warn", "secret_driver_failed", { org: org.name, reference, error: errorMessage(error) });
    throw error;
  });
}
