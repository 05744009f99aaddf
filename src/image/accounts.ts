// Users and groups, as /etc/passwd and /etc/group give them.
import { invalid } from "../support/failures.ts";
import { quoted } from "../support/text.ts";

export interface Account {
  name: string;
  uid: number;
  gid: number;
  home: string;
}

export interface Group {
  name: string;
  gid: number;
}

export interface Accounts {
  users: Account[];
  groups: Group[];
}

const HIGHEST_ID = 2 ** 32 - 2;

function idOf(text: string | undefined): number | undefined {
  return text && /^\d{1,10}$/.test(text) && Number(text) <= HIGHEST_ID ? Number(text) : undefined;
}

/** Skips whatever lines make no sense: a box writes these files. */
export function parseAccounts(passwd: string, group: string): Accounts {
  const rows = (text: string) => text.split("\n").flatMap((line) => (line.includes("\0") ? [] : [line.split(":")]));
  return {
    users: rows(passwd).flatMap(([name = "", , uidText, gidText, , home]) => {
      const [uid, gid] = [idOf(uidText), idOf(gidText)];
      return uid === undefined || gid === undefined ? [] : [{ name, uid, gid, home: home || "/" }];
    }),
    groups: rows(group).flatMap(([name = "", , gidText]) => {
      const gid = idOf(gidText);
      return gid === undefined ? [] : [{ name, gid }];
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

function unknownName(kind: string, name: string, known: { name: string }[]): Error {
  const names = known.slice(0, 10).map((entry) => quoted(entry.name));
  return invalid(`The box has no ${kind} ${quoted(name)}. Give a number, or one of ${names.join(", ")}.`);
}
