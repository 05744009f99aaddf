// Makes a box trust its own certificate authority, and those that the host trusts beyond the usual.

import { resolve } from "node:path";
import { certificatesIn, SYSTEM_BUNDLES } from "../../egress/tls/bundles.ts";
import { readSetting } from "../../support/machine.ts";
import type { NetworkSpec } from "./spec.ts";

export const TRUST_FOLDER = "/etc/holdfast";
const ADDED = `${TRUST_FOLDER}/ca.pem`;
/** A link to the image's own bundle, wherever that is. */
const WHOLE = `${TRUST_FOLDER}/ca-bundle.pem`;
/** Where update-ca-certificates looks when it makes the bundle anew, as at that package's installation. */
export const TRUST_ANCHOR = "/usr/local/share/ca-certificates/holdfast.crt";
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

/** Each as it is added to the box's bundle. */
export function addedAuthorities(network: NetworkSpec): string[] {
  return [network.certificate ?? [], extraCas(network)].flat().map((pem) => `\n${pem}\n`);
}

/** For the keeper's worker that installs them. */
export function trustWords(network: NetworkSpec): string[] {
  return [addedAuthorities(network).join(""), ADDED, WHOLE, ...SYSTEM_BUNDLES, "", TRUST_ANCHOR];
}
