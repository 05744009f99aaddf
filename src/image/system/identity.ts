// Who is in a `system` box: root, nobody, the caller, and whichever user the box was created for.
import { userInfo } from "node:os";
import { posix } from "node:path";
import { type Account, type Accounts, findAccount } from "../accounts.ts";

const ROOT: Account = { name: "root", uid: 0, gid: 0, home: "/root" };
const NOBODY: Account = { name: "nobody", uid: 65534, gid: 65534, home: "/home/nobody" };

// A home must be a folder of the box's own, and fit on a line of /etc/passwd.
const UNFIT_HOME = /^(?!\/)|[:\n]|^\/(tmp|var|var\/tmp)?$|^\/(usr|s?bin|lib\w*|etc|dev|proc|sys)(\/|$)/;

export function callerAccount(): Account {
  const [uid, gid] = [process.geteuid?.() ?? 0, process.getegid?.() ?? 0];
  let entry = { username: process.env.USER ?? "", homedir: "" };
  try {
    entry = userInfo();
  } catch {
    // Containers often run as an id that has no entry.
  }
  const name = /^[\w.][\w.@$-]*$/.test(entry.username) ? entry.username : `user${uid}`;
  const home = posix.normalize(process.env.HOME || entry.homedir).replace(/(?<=.)\/$/, "");
  return { name, uid, gid, home: UNFIT_HOME.test(home) ? `/home/${name}` : home };
}

/** The first account with an id or a name wins. */
export function systemAccounts(...accounts: Account[]): Accounts {
  const users: Account[] = [];
  for (const account of [...accounts, ROOT, NOBODY]) {
    if (!users.some(({ uid, name }) => uid === account.uid || name === account.name)) users.push(account);
  }
  const names = new Map([
    [ROOT.gid, "root"],
    [NOBODY.gid, "nogroup"],
  ]);
  for (const { gid, name } of users) {
    if (!names.has(gid)) names.set(gid, [...names.values()].includes(name) ? `group${gid}` : name);
  }
  return { users, groups: [...names].map(([gid, name]) => ({ name, gid })) };
}

export function systemUser(caller: Account, wanted: string | undefined): Account {
  if (wanted === undefined) return caller;
  const user = findAccount(wanted, systemAccounts(caller));
  return user.home === "/tmp" ? { ...user, home: `/home/${user.name}` } : user;
}
