// What an installation in a cluster must have before its first gateway starts, and keep for ever: one Secret.
import { readFileSync } from "node:fs";
import { generateX25519Identity } from "age-encryption";
import { HoldfastError } from "../../api/errors.ts";
import { ClusterApi, nullIfStatus, SECRETS } from "../../box/drivers/kubernetes/api.ts";
import { Annotation, OBJECT_VERSION, ownLabels } from "../../box/drivers/kubernetes/names.ts";
import { type Authority, createAuthority } from "../../egress/tls/authority.ts";
import { POOL_TOKEN_PREFIX } from "../../pool/messages.ts";
import { explained } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { newSecret } from "../access/tokens.ts";

export const KeyFile = {
  certificate: "ca.crt",
  authorityKey: "ca.jwk",
  vault: "age-key",
  poolToken: "pool-token",
  adminToken: "admin-token",
} as const;

export interface ClusterKeys {
  authority: Authority;
  poolToken: string;
  adminToken: string;
}

/** Resolves to false if it is there already, in which case it is neither read nor changed. */
export async function makeKeys(namespace: string, name: string, instance: string): Promise<boolean> {
  const { certificate, key } = createAuthority(`${namespace}/${instance}`);
  const stringData = {
    [KeyFile.certificate]: certificate,
    [KeyFile.authorityKey]: key,
    [KeyFile.vault]: `${await generateX25519Identity()}\n`,
    [KeyFile.poolToken]: newSecret(POOL_TOKEN_PREFIX),
    [KeyFile.adminToken]: newSecret("hf"),
  };
  const labels = ownLabels(instance, "keys");
  const metadata = { name, labels, annotations: { [Annotation.version]: OBJECT_VERSION } };
  const api = await ClusterApi.open(namespace);
  const making = api.create(SECRETS, { metadata, stringData }).catch(nullIfStatus(409));
  return !!(await making.finally(() => api.close()));
}

/** `folder` is where that Secret is mounted. */
export function readKeys(folder: string): ClusterKeys {
  const read = (name: string, form: RegExp, wanted: string) => {
    const path = `${folder}/${name}`;
    try {
      const text = readFileSync(path, "utf8").trim();
      if (form.test(text)) return text;
    } catch (error) {
      throw explained(`read ${quoted(path)}`, error);
    }
    throw new HoldfastError("corrupt", `${quoted(path)} is not ${wanted}. Restore the chart's Secret from a backup.`);
  };
  const token = (name: string, prefix: string) =>
    read(name, new RegExp(`^${prefix}_[\\w-]{40,200}$`), `"${prefix}_" and 40 to 200 random letters and digits`);
  const certificate = `${read(KeyFile.certificate, /^-----BEGIN CERTIFICATE-----/, "a certificate in PEM")}\n`;
  return {
    authority: { certificate, key: read(KeyFile.authorityKey, /^\{.*"d":.*\}$/s, "a private key as a JWK") },
    poolToken: token(KeyFile.poolToken, POOL_TOKEN_PREFIX),
    adminToken: token(KeyFile.adminToken, "hf"),
  };
}
