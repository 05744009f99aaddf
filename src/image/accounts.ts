// Users and groups, as /etc/passwd and /etc/group give them.
import { BOX_IDS } from "../keeper/id-map.ts";
import { invalid } from "../support/failures.ts";
import { quoted } from "../support/text.ts";

export interface Account {
  name: string;
  uid: number;
  gid: number;
  home: string;
  /** Those that it is in besides `gid`. */
  groups?: number[];
}

export interface Group {
  name: string;
  gid: number;
  members?: string[];
}

export interface Accounts {
  users: Account[];
  groups: Group[];
}

const HIGHEST_ID = 2 ** 32 - 2;
const MAX_GROUPS = 1024;
// A box has no more ids than this.
export const MAX_ACCOUNT_LINES = BOX_IDS;
const ROOT: Account = { name: "root", uid: 0, gid: 0, home: "/" };

function idOf(text: string | undefined): number | undefined {
  return text && /^\d{1,10}$/.test(text) && Number(text) <= HIGHEST_ID ? Number(text) : undefined;
}

/** Skips whatever lines make no sense: a box writes these files. */
export function parseAccounts(passwd: string, group: string): Accounts {
  const rows = (text: string) =>
    text.split("\n", MAX_ACCOUNT_LINES).flatMap((line) => (line.includes("\0") ? [] : [line.split(":", 7)]));
  return {
    users: rows(passwd).flatMap(([name = "", , uidText, gidText, , home]) => {
      const [uid, gid] = [idOf(uidText), idOf(gidText)];
      return uid === undefined || gid === undefined ? [] : [{ name, uid, gid, home: home || "/" }];
    }),
    groups: rows(group).flatMap(([name = "", , gidText, members]) => {
      const gid = idOf(gidText);
      return gid === undefined
        ? []
        : [{ name, gid, ...(members && { members: members.trim().split(",", MAX_ACCOUNT_LINES) }) }];
    }),
  };
}

/** Resolves `USER[:GROUP]`, where each is a name or a number. A number needs no entry. */
export function findAccount(wanted: string, { users, groups }: Accounts): Account {
  const [, userText = "", groupText] = /^([^:]*)(?::(.*))?$/s.exec(wanted) ?? [];
  const uid = idOf(userText);
  const known = users.find((user) => (uid === undefined ? user.name === userText : user.uid === uid));
  const user = known ?? (uid === undefined ? undefined : { name: `user${uid}`, uid, gid: uid, home: "/tmp" });
  if (!user) throw unknownName("user", userText, users);
  if (groupText === undefined) return user;

  const gid = idOf(groupText) ?? groups.find((group) => group.name === groupText)?.gid;
  if (gid === undefined) throw unknownName("group", groupText, groups);
  return { ...user, gid };
}

/** As Docker resolves it: a number with no entry is in root's group, and naming no group brings all of the user's. */
export function findImageAccount(wanted: string, accounts: Accounts): Account {
  // An image may have no accounts at all.
  const users = accounts.users.some(({ uid }) => uid === 0) ? accounts.users : [...accounts.users, ROOT];
  const account = findAccount(wanted, { ...accounts, users });
  const namesGroup = wanted.includes(":");
  if (!users.some(({ uid }) => uid === account.uid))
    return { ...account, gid: namesGroup ? account.gid : 0, home: "/" };
  const joined = accounts.groups.filter(({ gid, members }) => gid < BOX_IDS && members?.includes(account.name));
  return {
    ...account,
    groups: [account.gid, ...(namesGroup ? [] : joined.slice(0, MAX_GROUPS).map(({ gid }) => gid))],
  };
}

function unknownName(kind: string, name: string, known: { name: string }[]): Error {
  const names = known.slice(0, 10).map((entry) => quoted(entry.name));
  const others = names.length > 0 ? `, or one of ${names.join(", ")}` : "";
  return invalid(`The box has no ${kind} ${quoted(name)}. Give a number${others}.`);
}
