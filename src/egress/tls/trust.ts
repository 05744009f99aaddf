// The authorities that servers are checked against.

import { createHash } from "node:crypto";
import { createSecureContext, rootCertificates, type SecureContext } from "node:tls";
import { readSetting } from "../../support/machine.ts";
import { RecentMap } from "../../support/recent-map.ts";
import { certificatesIn, SYSTEM_BUNDLES } from "./bundles.ts";

/** A process seldom sees more than one set. */
const MAX_TRUST_SETS = 8;

const contexts = new RecentMap<string, SecureContext>(MAX_TRUST_SETS);

/** Node's roots, the machine's, and those in these PEM texts. Shared by all who ask for the same. */
export function trusting(extraCas: readonly string[]): SecureContext {
  const digest = createHash("sha256").update(extraCas.join("\n")).digest("base64");
  const context = contexts.get(digest) ?? buildContext([systemBundle(), ...extraCas]);
  contexts.set(digest, context);
  return context;
}

export function certificatesAt(path: string): string[] {
  return certificatesIn(readSetting(path) ?? "");
}

/** Those that the user's variables name. */
export function namedAuthorities(env: NodeJS.ProcessEnv): string[] {
  return [env.NODE_EXTRA_CA_CERTS, env.SSL_CERT_FILE].flatMap((path) => (path ? certificatesAt(path) : []));
}

function systemBundle(): string {
  for (const path of SYSTEM_BUNDLES) {
    const text = readSetting(path);
    if (text) return text;
  }
  return "";
}

/**
 * Parsing is what costs, and the `ca` option would parse every root anew. A default context has Node's own, which are
 * parsed once in a process, so only the few that it lacks are added.
 */
function buildContext(texts: readonly string[]): SecureContext {
  const squeezed = (pem: string) => pem.replace(/\s/g, "");
  const known = new Set(rootCertificates.map(squeezed));
  const secure = createSecureContext();
  for (const pem of texts.flatMap(certificatesIn)) {
    const body = squeezed(pem);
    // One at a time, since OpenSSL silently stops at the first that it cannot read.
    if (!known.has(body)) secure.context.addCACert(pem);
    known.add(body);
  }
  return secure;
}
