// How this machine's user reaches registries: as Docker would, from the same files and variables.
import type { RegistryAccess } from "../../image/registry/access.ts";
import { connector } from "./access/connect.ts";
import { credentialsFor } from "./access/credentials.ts";
import { dockerFolders } from "./access/docker-files.ts";
import { mirrorsFor } from "./access/mirrors.ts";
import { allowsPlainHttp } from "./access/plain.ts";

/** Each setting is read when it is first needed, so one that is broken stops only what depends on it. */
export function localAccess(env: NodeJS.ProcessEnv = process.env, systemFolder = "/etc/docker"): RegistryAccess {
  const folders = dockerFolders(env, systemFolder);
  return {
    connect: connector(env, folders.all),
    allowsPlainHttp: (url) => allowsPlainHttp(env, url),
    credentials: (registry, signal) => credentialsFor(registry, `${folders.client}/config.json`, env, signal),
    mirrors: (registry) => mirrorsFor(registry, env, folders.all),
  };
}
