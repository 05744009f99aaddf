// The user `user`, whom the SDK takes for granted, in an image that may never have heard of them.
import { isDeepStrictEqual } from "node:util";
import { HoldfastError } from "../../api/errors.ts";
import { readAccountFile } from "../../box/accounts.ts";
import { workerCommand } from "../../box/commands.ts";
import type { BoxSpec } from "../../box/spec.ts";
import { type Account, type Accounts, findImageAccount, parseAccounts } from "../../image/accounts.ts";
import { Catalog } from "../../image/store/catalog.ts";
import { type FileSession, openFiles } from "../../keeper/files/session.ts";
import type { Command } from "../../keeper/messages.ts";
import { FileFlag, Program } from "../../keeper/protocol.ts";
import { within } from "../../support/async.ts";
import { errorCode } from "../../support/failures.ts";
import { shellWord } from "../../support/text.ts";
import type { Gateway } from "../gateway.ts";
import type { Tenant } from "../orgs/tenant.ts";
import { type Sandbox, saveDescription } from "./sandbox.ts";

export const USUAL_USER: Account = { name: "user", uid: 1000, gid: 1000, home: "/home/user" };
export const BASH = "/bin/bash";

const ROOT: Account = { name: "root", uid: 0, gid: 0, home: "/root" };
const SUDO_RULE = "/etc/sudoers.d/holdfast";
// Most images' /etc/profile sets a PATH of its own, which would lose the image's in a login shell.
const PATH_SCRIPT = "/etc/profile.d/00-holdfast.sh";
const PATIENCE_MS = 30_000;

function userAmong(accounts: Accounts): Account {
  if (accounts.users.some(({ name }) => name === USUAL_USER.name)) return findImageAccount(USUAL_USER.name, accounts);
  const taken = new Set([...accounts.users.map(({ uid }) => uid), ...accounts.groups.map(({ gid }) => gid)]);
  let id = USUAL_USER.uid;
  while (taken.has(id)) id++;
  const gid = accounts.groups.find(({ name }) => name === USUAL_USER.name)?.gid ?? id;
  return { ...USUAL_USER, uid: id, gid, groups: [gid] };
}

/** A cluster has not seen the image's accounts, so there `furnish` has the last word. */
export function withUser({ site }: Tenant, spec: BoxSpec): BoxSpec {
  const isSurveyed = !spec.system && spec.driver !== "kubernetes";
  const survey = isSurveyed && spec.image && new Catalog(site.home).record(spec.image.digest)?.survey;
  const user = survey ? userAmong(parseAccounts(survey.passwd, survey.group)) : USUAL_USER;
  return { ...spec, user, cwd: user.home };
}

/** As E2B's daemon does, it acts as root, where the box has one that it may use. */
export function filesWorker({ site }: Tenant, spec: BoxSpec, user = spec.user): Command {
  const { uid, gid, groups } = site.driver.hasRoot(spec) && !spec.restrictions?.fixedUser ? ROOT : user;
  return { ...workerCommand(spec, Program.files, "files"), uid, gid, groups };
}

function exists(session: FileSession, path: string): Promise<boolean> {
  return session.stat({ path }).then(
    () => true,
    (error) => errorCode(error) !== "not_found" && Promise.reject(error),
  );
}

async function addUser(session: FileSession, { system, image }: BoxSpec, shell: string): Promise<Account> {
  const [passwd, group] = [await readAccountFile(session, "/etc/passwd"), await readAccountFile(session, "/etc/group")];
  const accounts = parseAccounts(passwd, group);
  const user = userAmong(accounts);
  const { name, uid, gid, home } = user;
  const append = (path: string, text: string, line: string) =>
    session.write({ path, flags: FileFlag.recursive | FileFlag.append }, [/(^|\n)$/.test(text) ? "" : "\n", line]);
  const provide = async (path: string, text: string, mode: number) =>
    (await exists(session, path)) || session.write({ path, mode, flags: FileFlag.recursive }, [text]);

  if (!accounts.groups.some((each) => each.gid === gid)) await append("/etc/group", group, `${name}:x:${gid}:\n`);
  // With an "x" for a password, sudo would look for the user in /etc/shadow too.
  if (!accounts.users.some((each) => each.name === name))
    await append("/etc/passwd", passwd, `${name}:*:${uid}:${gid}::${home}:${shell}\n`);
  if (!(await exists(session, home))) {
    await session.call("mkdir", { path: home, flags: FileFlag.recursive });
    await session.call("own", { path: home, owner: user });
  }
  if (system) return user;
  await provide(SUDO_RULE, `${name} ALL=(ALL:ALL) NOPASSWD: ALL\n`, 0o440);
  if (image?.env.PATH) await provide(PATH_SCRIPT, `export PATH=${shellWord(image.env.PATH)}\n`, 0o644);
  return user;
}

/** At a sandbox's first boot. The system image needs none of this, as its accounts are made up for each box. */
export async function furnish({ tenants, database }: Gateway, sandbox: Sandbox, generation: number): Promise<void> {
  const { row, record, template, terms } = sandbox;
  if (!record.spec.image) return;
  const tenant = tenants.of(row.org_id);
  const session = openFiles(tenant.lifecycle.route(record, generation), filesWorker(tenant, record.spec));
  const work = async () => {
    const hasBash = await exists(session, BASH);
    return { hasBash, user: await addUser(session, record.spec, hasBash ? BASH : "/bin/sh") };
  };
  const found = await within(PATIENCE_MS, work()).finally(() => session.close());
  if (!found) throw new HoldfastError("unavailable", "The template's /etc could not be read in time. Check its image.");
  const { hasBash, user } = found;
  if (!hasBash) await saveDescription(database, row.id, { template, terms: { ...terms, lacksBash: true } });
  if (record.spec.driver === "kubernetes" && !isDeepStrictEqual(user, record.spec.user))
    await tenant.lifecycle.respecify(record, (spec) => ({ ...spec, user, cwd: user.home }));
}
