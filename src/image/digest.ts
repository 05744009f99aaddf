import { createHash, type Hash } from "node:crypto";

export function newHash(): Hash {
  return createHash("sha256");
}

export function digestIn(hash: Hash): string {
  return `sha256:${hash.digest("hex")}`;
}

export function digestOf(content: Uint8Array | string): string {
  return digestIn(newHash().update(content));
}
