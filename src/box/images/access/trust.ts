// The authorities that a registry is checked against, and the certificate that it is shown.
import { readdirSync } from "node:fs";
import { createSecureContext, rootCertificates, type SecureContext } from "node:tls";
import { SYSTEM_BUNDLES } from "../../../egress/tls/bundles.ts";
import { certificatesAt, namedAuthorities, trusting } from "../../../egress/tls/trust.ts";
import { invalid, unless } from "../../../support/failures.ts";
import { readSetting } from "../../../support/machine.ts";
import { quoted } from "../../../support/text.ts";

/** In Docker's certs.d/HOST, NAME.crt is an authority, and NAME.cert with NAME.key is a client's certificate. */
export function trustFor({ host }: URL, env: NodeJS.ProcessEnv, folders: readonly string[]): SecureContext {
  const files = folders.flatMap((folder) => {
    const names = unless(["ENOENT", "ENOTDIR", "EACCES"], () => readdirSync(`${folder}/certs.d/${host}`)) ?? [];
    return names.sort().map((name) => `${folder}/certs.d/${host}/${name}`);
  });
  const authorities = [
    ...namedAuthorities(env),
    ...files.filter((path) => path.endsWith(".crt")).flatMap(certificatesAt),
  ];
  const own = files.find((path) => path.endsWith(".cert"));
  if (own === undefined) return trusting(authorities);

  const keyPath = own.replace(/\.cert$/, ".key");
  const [cert, key] = [readSetting(own), readSetting(keyPath)];
  const ca = [...rootCertificates, ...SYSTEM_BUNDLES.flatMap(certificatesAt), ...authorities];
  const unusable = invalid(
    `${quoted(own)} and ${quoted(keyPath)} must be a certificate and its key, readable and in PEM.`,
  );
  if (!cert || !key) throw unusable;
  try {
    return createSecureContext({ ca: [...new Set(ca)], cert, key });
  } catch {
    throw unusable;
  }
}
