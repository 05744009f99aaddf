// The made-up part of a `system` box: its folders, its accounts, and the places where tools are mounted.
import { existsSync, lstatSync, readlinkSync } from "node:fs";
import type { Account } from "../accounts.ts";
import { Layer } from "../layer.ts";
import { systemAccounts } from "./identity.ts";
import { HOSTNAME } from "./system.ts";
import type { Tools } from "./tools.ts";

const SYSTEM_PATHS = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"];
const EMPTY_FOLDERS = ["/dev", "/proc", "/sys", "/run", "/home", "/mnt", "/opt", "/srv", "/var/cache", "/var/log"];

/** Every box has these, whatever its image. */
export const NETWORK_FILES = {
  "/etc/hostname": `${HOSTNAME}\n`,
  // One address, so that a server and a client that both say "localhost" meet, whichever family each prefers.
  "/etc/hosts": `127.0.0.1\tlocalhost ${HOSTNAME}\n::1\tip6-localhost ip6-loopback\n`,
  "/etc/resolv.conf": "nameserver 127.0.0.53\n",
};

const FILES = {
  ...NETWORK_FILES,
  "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
  // The usual one resets PATH, which would lose the caller's tools in a login shell.
  "/etc/profile":
    "case $-:$0 in *i*:*bash) . /etc/bash.bashrc ;; esac\n" +
    'for file in /etc/profile.d/*.sh; do [ -r "$file" ] && . "$file"; done\nunset file\n',
  "/etc/bash.bashrc": "PS1='\\u@\\h:\\w\\$ '\n",
};

/** The machine's own folders, which every box sees read-only. Most of the usual ones are links into /usr. */
export function systemFolders(): string[] {
  return SYSTEM_PATHS.filter((path) => lstatSync(path, { throwIfNoEntry: false })?.isDirectory());
}

function defaultShell(): string {
  return existsSync("/bin/bash") ? "/bin/bash" : "/bin/sh";
}

export function skeletonLayer(caller: Account, user: Account, tools: Tools): Layer {
  const layer = new Layer();
  for (const path of SYSTEM_PATHS) {
    const stats = lstatSync(path, { throwIfNoEntry: false });
    if (stats?.isSymbolicLink()) layer.link(path, readlinkSync(path));
    else if (stats) layer.folder(path);
  }
  for (const [path, target] of tools.links) layer.link(path, target);
  for (const path of EMPTY_FOLDERS) layer.folder(path);
  for (const path of ["/tmp", "/var/tmp"]) layer.folder(path, 0o1777);
  layer.link("/var/run", "../run");
  layer.link("/etc/mtab", "../proc/self/mounts");
  for (const [path, content] of Object.entries(FILES)) layer.file(path, content);

  const { users, groups } = systemAccounts(user, caller);
  const passwd = users.map(({ name, uid, gid, home }) => `${name}:x:${uid}:${gid}::${home}:${defaultShell()}\n`);
  layer.file("/etc/passwd", passwd.join(""));
  layer.file("/etc/group", groups.map(({ name, gid }) => `${name}:x:${gid}:\n`).join(""));
  // Homes are open to other users, because the caller's tools may be mounted under one.
  for (const { home, uid, gid } of users.toReversed()) layer.folder(home, 0o755, { uid, gid });

  for (const { path, isFolder } of tools.mounts) {
    if (isFolder) layer.ensureFolder(path);
    else layer.file(path, "");
  }
  return layer;
}
