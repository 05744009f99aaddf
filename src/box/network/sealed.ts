// Encrypts what a record must not show, with a key of the home's.

import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import { linkSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { HoldfastError } from "../../api/errors.ts";
import { NO_PROXY } from "../../egress/charter.ts";
import type { ProxySettings } from "../../egress/upstream/proxy.ts";
import { errorMessage, explained, unless } from "../../support/failures.ts";
import { newerError } from "../../support/stored.ts";
import { quoted, randomId } from "../../support/text.ts";

// The one format so far, of both the key and what is sealed: this, a colon, and then base64.
const VERSION = 1;
const VERSION_PREFIX = `${VERSION}:`;
const CIPHER = "aes-256-gcm";
const KEY_BYTES = 32;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

export interface Confidences {
  /** By placeholder. */
  values: Record<string, string>;
  authorityKey: string | null;
  inferenceKey: string | null;
  /** A proxy's address may hold a password. */
  proxy: ProxySettings;
}

const NONE: Confidences = { values: {}, authorityKey: null, inferenceKey: null, proxy: NO_PROXY };

function keyFile(home: string): string {
  return `${home}/keys/secrets`;
}

function decoded(text: string): Buffer {
  return Buffer.from(text.startsWith(VERSION_PREFIX) ? text.slice(VERSION_PREFIX.length) : "", "base64");
}

function keyText(key: Buffer): string {
  return `${VERSION_PREFIX}${key.toString("base64")}\n`;
}

/** For a home that does not last, and so is given its key at each start. */
export function lendKey(home: string, key: Buffer): void {
  // Other gateways may be reading it.
  if (readKey(home)?.equals(key)) return;
  mkdirSync(dirname(keyFile(home)), { recursive: true, mode: 0o700 });
  writeFileSync(keyFile(home), keyText(key), { mode: 0o600 });
}

// Linking never replaces a file, so of several processes that each make a key, all go on with the first.
function makeKey(path: string): void {
  const draft = `${path}.new-${randomId()}`;
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  try {
    writeFileSync(draft, keyText(randomBytes(KEY_BYTES)), { mode: 0o600, flush: true });
    unless(["EEXIST"], () => linkSync(draft, path));
  } finally {
    rmSync(draft, { force: true });
  }
}

function readKey(home: string): Buffer | undefined {
  let text: string | undefined;
  try {
    text = unless(["ENOENT"], () => readFileSync(keyFile(home), "utf8"));
  } catch (error) {
    throw explained(`read the key in ${quoted(keyFile(home))}`, error);
  }
  if (Number(/^(\d+):/.exec(text ?? "")?.[1]) > VERSION) throw newerError(`The key in ${quoted(keyFile(home))}`);
  return text === undefined ? undefined : decoded(text);
}

function unusableKey(home: string): HoldfastError {
  return new HoldfastError(
    "corrupt",
    `The key in ${quoted(keyFile(home))} is missing, damaged, or not the one that the box's secrets were stored with. ` +
      "Restore it from a backup, or delete it and create the box again.",
  );
}

export function seal(home: string, confidences: Confidences): string | null {
  const text = JSON.stringify(confidences);
  if (text === JSON.stringify(NONE)) return null;
  let key: Buffer | undefined;
  try {
    key = readKey(home);
    if (!key) makeKey(keyFile(home));
    key ??= readKey(home);
  } catch (error) {
    throw explained(`use the key in ${quoted(keyFile(home))}`, error);
  }
  if (key?.length !== KEY_BYTES) throw unusableKey(home);
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv(CIPHER, key, nonce);
  const body = Buffer.concat([cipher.update(text), cipher.final()]);
  return VERSION_PREFIX + Buffer.concat([nonce, cipher.getAuthTag(), body]).toString("base64");
}

export function unseal(home: string, sealed: string | null): Confidences {
  if (sealed === null) return NONE;
  const [bytes, key = ""] = [decoded(sealed), readKey(home)];
  try {
    const decipher = createDecipheriv(CIPHER, key, bytes.subarray(0, NONCE_BYTES));
    decipher.setAuthTag(bytes.subarray(NONCE_BYTES, NONCE_BYTES + TAG_BYTES));
    const text = Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES + TAG_BYTES)), decipher.final()]);
    return JSON.parse(text.toString()) as Confidences;
  } catch {
    throw unusableKey(home);
  }
}

/** Null if it can be unsealed. */
export function whyLocked(home: string, sealed: string): string | null {
  try {
    unseal(home, sealed);
    return null;
  } catch (error) {
    return errorMessage(error);
  }
}
