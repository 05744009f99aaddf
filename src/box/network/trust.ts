// Makes a box trust its own certificate authority, and those that the host trusts beyond the usual.

import { resolve } from "node:path";
import { certificatesIn, SYSTEM_BUNDLES } from "../../egress/tls/trust.ts";
import type { FileSession } from "../../keeper/files/session.ts";
import { FileFlag } from "../../keeper/protocol.ts";
import { ignore } from "../../support/async.ts";
import { readSetting } from "../../support/machine.ts";
import type { NetworkSpec } from "./spec.ts";

const ADDED = "/etc/holdfast/ca.pem";
/** A link to the image's own bundle, wherever that is. */
const WHOLE = "/etc/holdfast/ca-bundle.pem";
const OWNER_WRITES = 0o200;
const BUNDLE_VARIABLES = [
  "SSL_CERT_FILE",
  "CURL_CA_BUNDLE",
  "REQUESTS_CA_BUNDLE",
  "PIP_CERT",
  "GIT_SSL_CAINFO",
  "AWS_CA_BUNDLE",
  "DENO_CERT",
  "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
];

export function extraCaFiles(): string[] {
  const { NODE_EXTRA_CA_CERTS, SSL_CERT_FILE } = process.env;
  return [...new Set([NODE_EXTRA_CA_CERTS, SSL_CERT_FILE].flatMap((path) => (path ? [resolve(path)] : [])))];
}

/** Only the certificates: such a file may hold a key too. The system's own bundle is trusted without this. */
export function extraCas({ extraCaFiles: files }: NetworkSpec): string[] {
  // One that cannot be read is passed over, as Node and OpenSSL do. Whatever needed it fails to verify, and says so.
  return files.flatMap((path) => (SYSTEM_BUNDLES.includes(path) ? [] : certificatesIn(readSetting(path) ?? "")));
}

export function trustVariables(network: NetworkSpec): Record<string, string> {
  if (network.certificate === null && network.extraCaFiles.length === 0) return {};
  // Node does not read the system's bundle unless it is told to, and starts more slowly for each certificate.
  const forNode = network.extraCaFiles.some((path) => SYSTEM_BUNDLES.includes(path)) ? WHOLE : ADDED;
  return { ...Object.fromEntries(BUNDLE_VARIABLES.map((name) => [name, WHOLE])), NODE_EXTRA_CA_CERTS: forNode };
}

async function holds(session: FileSession, path: string, content: Buffer): Promise<boolean> {
  const chunks: Buffer[] = [];
  const status = await session.stat({ path, flags: FileFlag.noFollow }).catch(ignore);
  if (status?.type !== "file" || status.size !== content.length) return false;
  for await (const chunk of session.read({ path, maxBytes: content.length })) chunks.push(chunk);
  return Buffer.concat(chunks).equals(content);
}

/** Returns the path of the image's bundle, if it has one. */
async function addToBundle(session: FileSession, added: Buffer): Promise<string | undefined> {
  for (const path of SYSTEM_BUNDLES) {
    const status = await session.stat({ path, flags: FileFlag.noFollow }).catch(ignore);
    if (status?.type !== "file") continue;
    if (added.length === 0) return path;
    // Fedora's is read-only even for its owner.
    if (!(status.mode & OWNER_WRITES)) await session.call("setAttributes", { path, mode: status.mode | OWNER_WRITES });
    await session.write({ path, flags: FileFlag.append | FileFlag.noFollow }, [added]);
    return path;
  }
  return undefined;
}

/** `session` is one that the policy does not restrict. It does nothing if that has been done. */
export async function installTrust(session: FileSession, network: NetworkSpec): Promise<void> {
  const added = Buffer.from(
    [network.certificate ?? [], extraCas(network)]
      .flat()
      .map((pem) => `\n${pem}\n`)
      .join(""),
  );
  if (await holds(session, ADDED, added)) return;
  const bundle = await addToBundle(session, added);
  await session.write({ path: ADDED, flags: FileFlag.recursive | FileFlag.noFollow }, [added]);
  await session.call("symlink", { path: WHOLE, other: bundle ?? ADDED }).catch(ignore); // it may be there already
}
