// Makes a box trust its own certificate authority, and those that the host trusts beyond the usual.
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { SYSTEM_BUNDLES } from "../../egress/tls/trust.ts";
import type { FileSession } from "../../keeper/files/session.ts";
import { FileFlag } from "../../keeper/protocol.ts";
import { ignore } from "../../support/async.ts";
import type { NetworkSpec } from "./spec.ts";

const ADDED = "/etc/holdfast/ca.pem";
/** A link to the image's own bundle, wherever that is. */
const WHOLE = "/etc/holdfast/ca-bundle.pem";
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
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----/g;

export function extraCaFiles(): string[] {
  const { NODE_EXTRA_CA_CERTS, SSL_CERT_FILE } = process.env;
  return [...new Set([NODE_EXTRA_CA_CERTS, SSL_CERT_FILE].flatMap((path) => (path ? [resolve(path)] : [])))];
}

/** Only the certificates: such a file may hold a key too. The system's own bundle is trusted without this. */
export function extraCas({ extraCaFiles: files }: NetworkSpec): string[] {
  return files.flatMap((path) => {
    try {
      return SYSTEM_BUNDLES.includes(path) ? [] : (readFileSync(path, "latin1").match(CERTIFICATE) ?? []);
    } catch {
      return []; // as Node and OpenSSL do; whatever needed it fails to verify, and says so
    }
  });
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

async function findBundle(session: FileSession): Promise<string | undefined> {
  for (const path of SYSTEM_BUNDLES) {
    if ((await session.stat({ path, flags: FileFlag.noFollow }).catch(ignore))?.type === "file") return path;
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
  const bundle = await findBundle(session);
  if (bundle && added.length > 0)
    await session.write({ path: bundle, flags: FileFlag.append | FileFlag.noFollow }, [added]);
  await session.write({ path: ADDED, flags: FileFlag.recursive | FileFlag.noFollow }, [added]);
  await session.call("symlink", { path: WHOLE, other: bundle ?? ADDED }).catch(ignore); // it may be there already
}
