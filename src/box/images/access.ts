// How this machine's user reaches registries: as Docker would, from the same files and variables.

import { connector } from "../../egress/upstream/connect.ts";
import type { RegistryAccess } from "../../image/registry/access.ts";
import { credentialsFor } from "./access/credentials.ts";
import { dockerFolders } from "./access/docker-files.ts";
import { mirrorsFor } from "./access/mirrors.ts";
import { allowsPlainHttp } from "./access/plain.ts";
import { trustFor } from "./access/trust.ts";

/** Each setting is read when it is first needed, so one that is broken stops only what depends on it. */
export function localAccess(env: NodeJS.ProcessEnv = process.env, systemFolder = "/etc/docker"): RegistryAccess {
  const folders = dockerFolders(env, systemFolder);
  return {
    connect: connector(env, {
      kind: "a registry",
      trust: (url) => trustFor(url, env, folders.all),
      howToTrust: ({ host }) => `put that in ~/.docker/certs.d/${host}/ca.crt, or name its file in NODE_EXTRA_CA_CERTS`,
    }),
    allowsPlainHttp: (url) => allowsPlainHttp(env, url),
    credentials: (registry, signal) => credentialsFor(registry, `${folders.client}/config.json`, env, signal),
    mirrors: (registry) => mirrorsFor(registry, env, folders.all),
  };
}
