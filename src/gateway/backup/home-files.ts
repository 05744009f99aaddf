// The files of a home that a backup has: keys, and images as they came. No box can reach any of them.
import { readdirSync } from "node:fs";
import { link, mkdir, rm, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { explained, unless } from "../../support/failures.ts";
import { syncPath } from "../../support/files.ts";
import { quoted } from "../../support/text.ts";
import type { Body } from "./entries.ts";

export const KEY_FILE = "keys/gateway";
export const ADMIN_TOKEN_FILE = "admin-token";
export const ORG_KEY_FILES = ["keys/secrets", "ssh/key/id_ed25519.pub", "ssh/key/id_ed25519"];
export const KNOWN_HOSTS_FILE = "ssh/known_hosts";

// In the order that a pull writes them, so that a restore which is killed leaves no image that lacks a part.
const IMAGE_FOLDERS = ["images/blobs/sha256", "images/records", "images/names"];
const IMAGE_FILE =
  /^images\/(blobs\/sha256\/[0-9a-f]{64}|records\/[0-9a-f]{64}\.json|names\/([^/\0]+\+\/)*[^/\0]*\.json)$/;

/** The org's id, and the path within its home. */
export function orgPart(path: string): [orgId?: string, path?: string] {
  return (/^orgs\/([0-9a-f]{12})\/(.*)$/s.exec(path)?.slice(1) ?? []) as [string?, string?];
}

export function isImageFile(path: string): boolean {
  return IMAGE_FILE.test(orgPart(path)[1] ?? "");
}

/** `path` is from the gateway's home. A restore writes no other. */
export function isKeptFile(path: string): boolean {
  const isOrgs = [...ORG_KEY_FILES, KNOWN_HOSTS_FILE].includes(orgPart(path)[1] ?? "");
  return isOrgs || path === KEY_FILE || path === ADMIN_TOKEN_FILE || isImageFile(path);
}

export function imageFiles(home: string, orgId: string): string[] {
  const listed = (folder: string) =>
    (unless(["ENOENT"], () => readdirSync(`${home}/${folder}`, { recursive: true, encoding: "utf8" })) ?? [])
      .map((name) => `${folder}/${name}`)
      .filter(isImageFile);
  // Listed from the last, so that whatever a name or a record needs is there even while a pull goes on.
  const lists = IMAGE_FOLDERS.toReversed().map((folder) => listed(`orgs/${orgId}/${folder}`));
  return lists.reverse().flat();
}

/** It appears whole or not at all, and never in another's place. The draft of a killed restore is used by the next. */
export async function addFile(home: string, path: string, body: Body | Buffer): Promise<void> {
  const [draft, destination] = [`${home}/.restoring`, `${home}/${path}`];
  try {
    await mkdir(dirname(destination), { recursive: true, mode: 0o700 });
    await rm(draft, { force: true });
    await writeFile(draft, body, { flag: "wx", mode: 0o600, flush: true });
    await link(draft, destination);
    await syncPath(dirname(destination));
  } catch (error) {
    throw explained(`write ${quoted(destination)}`, error);
  } finally {
    await rm(draft, { force: true });
  }
}
