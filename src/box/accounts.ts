// Looks a user up in a box's own /etc.
import { type Account, type Accounts, findAccount, findImageAccount, parseAccounts } from "../image/accounts.ts";
import { type FileSession, openFiles } from "../keeper/files/session.ts";
import { Program } from "../keeper/protocol.ts";
import { abortable } from "../support/async.ts";
import { errorCode } from "../support/failures.ts";
import type { FilesLease } from "./backend.ts";
import { workerCommand } from "./commands.ts";
import type { BoxSpec } from "./spec.ts";

const MAX_ACCOUNT_FILE_BYTES = 4 * 1024 * 1024;

/** Empty if there is no such file. */
export async function readAccountFile(session: FileSession, path: string): Promise<string> {
  const chunks: Buffer[] = [];
  try {
    for await (const chunk of session.read({ path, maxBytes: MAX_ACCOUNT_FILE_BYTES })) chunks.push(chunk);
  } catch (error) {
    if (errorCode(error) !== "not_found") throw error;
  }
  return Buffer.concat(chunks).toString();
}

export async function readAccounts(session: FileSession): Promise<Accounts> {
  return parseAccounts(await readAccountFile(session, "/etc/passwd"), await readAccountFile(session, "/etc/group"));
}

/** It ends the lease. */
export async function accountIn(
  spec: BoxSpec,
  { route, release }: FilesLease,
  wanted: string,
  signal?: AbortSignal,
): Promise<Account> {
  const session = openFiles(route, workerCommand(spec, Program.files, "files"));
  try {
    const accounts = await abortable(readAccounts(session), signal);
    return (spec.system ? findAccount : findImageAccount)(wanted, accounts);
  } finally {
    session.close();
    await release();
  }
}
