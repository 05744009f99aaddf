// Writes what a workspace is given into its running root: its token, its secrets, its profile and its user.
import { posix } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { HoldfastError } from "../../api/errors.ts";
import { readAccountFile } from "../../box/accounts.ts";
import type { BoxRecord } from "../../box/store.ts";
import { type FileSession, openFiles } from "../../keeper/files/session.ts";
import { FileFlag, Program } from "../../keeper/protocol.ts";
import { transact } from "../../store/database.ts";
import { ignore, within } from "../../support/async.ts";
import { errorCode, errorMessage } from "../../support/failures.ts";
import { randomId } from "../../support/text.ts";
import type { Gateway } from "../gateway.ts";
import { loadOrg } from "../orgs/org.ts";
import type { Tenant } from "../orgs/tenant.ts";
import { secretsOf } from "../secrets/secrets.ts";
import { PROFILE, profileText, SECRETS_FOLDER, TOKEN_FILE, withEntry } from "./profile.ts";
import { changeWorkspace, loadWorkspace, rootOf, type Workspace } from "./record.ts";
import { conformer, hasRoot } from "./roots.ts";

// It takes milliseconds, unless something in the workspace has stopped the worker.
const PATIENCE_MS = 10_000;
// Root's, and its user's group can read it.
const PRIVATE = 0o440;

/** As root, in the user's group. */
export async function withRootFiles(
  tenant: Tenant,
  root: BoxRecord,
  generation: number,
  work: (session: FileSession) => Promise<void>,
): Promise<void> {
  const { lifecycle } = tenant;
  const command = await lifecycle.workerFor(root, Program.files, ["files"]);
  const session = openFiles(
    lifecycle.route(root, generation),
    hasRoot(tenant, root) ? { ...command, uid: 0 } : command,
  );
  try {
    if (
      await within(
        PATIENCE_MS,
        work(session).then(() => true),
      )
    )
      return;
    throw new HoldfastError("unavailable", "The workspace did not take its files in time. Restart it.");
  } finally {
    session.close();
  }
}

/** A reader has the old content or the new, and never a part. */
export async function replace(session: FileSession, path: string, content: string, mode: number): Promise<void> {
  const draft = `${posix.dirname(path)}/.new-${randomId()}`;
  await session.write({ path: draft, mode, flags: FileFlag.recursive }, [content]);
  await session.call("rename", { path: draft, other: path });
}

async function deliverSecrets(session: FileSession, files: { name: string; value: string }[]): Promise<void> {
  await session.call("mkdir", { path: SECRETS_FOLDER, flags: FileFlag.recursive });
  for (const { name, value } of files) await replace(session, `${SECRETS_FOLDER}/${name}`, value, PRIVATE);
  for (const entry of await session.list({ path: SECRETS_FOLDER })) {
    const path = Buffer.concat([Buffer.from(`${SECRETS_FOLDER}/`), entry.name]);
    if (!files.some(({ name }) => name === entry.name.toString()))
      await session.call("remove", { path, flags: FileFlag.recursive });
  }
}

/** The system image has the user already. */
async function addUser(session: FileSession, { spec: { user, system } }: BoxRecord): Promise<void> {
  if (system || user.uid === 0) return;
  const shell = (await session.stat({ path: "/bin/bash" }).catch(ignore)) ? "/bin/bash" : "/bin/sh";
  // With "*" there is no password, and no line of /etc/shadow is needed.
  const entries = {
    "/etc/passwd": `${user.name}:*:${user.uid}:${user.gid}::${user.home}:${shell}`,
    "/etc/group": `${user.name}:x:${user.gid}:`,
  };
  for (const [path, entry] of Object.entries(entries)) {
    const text = await readAccountFile(session, path);
    const amended = withEntry(text, entry);
    if (amended === text) continue;
    await session.write({ path, flags: FileFlag.recursive }, [amended]);
    // Once only, so that a setup script can take it away. Anyone who has the shell can be root anyway.
    if (path === "/etc/passwd")
      await replace(session, "/etc/sudoers.d/holdfast", `#${user.uid} ALL=(ALL) NOPASSWD: ALL\n`, 0o400);
  }
}

/** What fails is a warning in the record: a workspace that has lost its token must still start, for its files' sake. */
async function deliver(gateway: Gateway, workspace: Workspace, root: BoxRecord, generation: number): Promise<void> {
  const { database, vault, tenants } = gateway;
  const warnings: string[] = [];
  const attempt = (what: string, work: Promise<void>) =>
    work.catch((error) => {
      if (errorCode(error) === "closed") throw error;
      warnings.push(`${what} could not be written. ${errorMessage(error)}`);
    });
  const org = await loadOrg(database, workspace.orgId);
  const files = (await secretsOf(gateway, workspace, (message) => warnings.push(message))).filter(
    ({ hosts }) => hosts.length === 0,
  );
  const token = await database
    .selectFrom("tokens")
    .select("sealed")
    .where("id", "=", workspace.token.id)
    .executeTakeFirst();
  const writeAll = async (session: FileSession) => {
    const opening = vault.unseal(token?.sealed ?? "", "The workspace's token");
    await attempt(
      "Its token",
      opening.then((text) => replace(session, TOKEN_FILE, text, PRIVATE)),
    );
    await attempt("Its secrets", deliverSecrets(session, files));
    await attempt("Its user", addUser(session, root));
    if (workspace.policy?.filesystem_policy) return;
    await attempt(
      "Its profile",
      replace(session, PROFILE, profileText(workspace.env, org.name, workspace.name), 0o644),
    );
  };
  await attempt("Its files", withRootFiles(tenants.of(org.id), root, generation, writeAll));
  if (isDeepStrictEqual(warnings, workspace.warnings.furnished)) return;
  await transact(database, (queries) =>
    changeWorkspace(queries, workspace.id, (now) => ({ warnings: { ...now.warnings, furnished: warnings } })),
  );
}

/** Deliveries take turns, and each reads afresh, so the last one is right. */
export function furnish(gateway: Gateway, id: string, root: BoxRecord, generation: number): Promise<void> {
  return gateway.turns.take(`furnish ${id}`, async () =>
    deliver(gateway, await loadWorkspace(gateway.database, id), root, generation),
  );
}

/** Brings a change to the workspace's next commands and, if it is up, to its files. */
export function refurnish(gateway: Gateway, id: string): Promise<void> {
  return gateway.turns.take(`furnish ${id}`, async () => {
    const workspace = await loadWorkspace(gateway.database, id);
    if (!workspace.boxId || workspace.wanted === "removed") return;
    const [{ lifecycle }, root] = [gateway.tenants.of(workspace.orgId), await rootOf(gateway.database, workspace)];
    const { env } = (await conformer(gateway.database, workspace))(root.spec);
    if (!isDeepStrictEqual(env, root.spec.env)) await lifecycle.respecify(root, (spec) => ({ ...spec, env }));
    const { pid, generation } = await lifecycle.inspect(root);
    if (pid !== null) await deliver(gateway, workspace, root, generation);
  });
}
