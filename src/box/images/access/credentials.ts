// What `docker login` has stored: in config.json, or with the helper program that it names.
import { execFile } from "node:child_process";
import { HoldfastError } from "../../../api/errors.ts";
import { canonicalRegistry, DOCKER_HUB } from "../../../image/reference.ts";
import type { Credentials } from "../../../image/registry/access.ts";
import { ignore } from "../../../support/async.ts";
import { invalid } from "../../../support/failures.ts";
import { type Fields, fieldsOf, parseJson, textOf } from "../../../support/json.ts";
import { quoted } from "../../../support/text.ts";
import { readSettings } from "./docker-files.ts";

const HUB_KEY = "https://index.docker.io/v1/";
/** Long enough to unlock a keyring. */
const HELPER_TIMEOUT_MS = 120_000;
const MAX_HELPER_OUTPUT_BYTES = 1024 ** 2;

export async function credentialsFor(
  registry: string,
  path: string,
  env: NodeJS.ProcessEnv,
  signal?: AbortSignal,
): Promise<Credentials | null> {
  const settings = readSettings(path);
  const helper = textOf(entryFor(registry, settings.credHelpers) ?? settings.credsStore).trim();
  const stored = () => storedIn(fieldsOf(entryFor(registry, settings.auths)), registry, path);
  if (!helper) return stored();
  if (!/^[\w.-]+$/.test(helper)) throw invalid(`${quoted(path)} names the helper ${quoted(helper)}, which is no name.`);
  try {
    return (await askHelper(`docker-credential-${helper}`, keyOf(registry), env, signal)) ?? stored();
  } catch (error) {
    // A file that was copied from a desktop names a helper that is not here.
    return stored() ?? Promise.reject(error);
  }
}

function keyOf(registry: string): string {
  return registry === DOCKER_HUB ? HUB_KEY : registry;
}

/** A key is a registry, or a URL on it. */
function entryFor(registry: string, table: unknown): unknown {
  const entries = Object.entries(fieldsOf(table));
  // Docker keeps tokens for its own use under Hub's key with a path after it.
  const registryIn = (key: string) => canonicalRegistry(key.trim().replace(/^https?:\/\/|(\/v[12])?\/?$/gi, ""));
  return (entries.find(([key]) => key === keyOf(registry)) ??
    entries.find(([key]) => registryIn(key) === registry))?.[1];
}

function storedIn(entry: Fields, registry: string, path: string): Credentials | null {
  const field = (name: string) => textOf(entry[name]).trim();
  if (field("registrytoken")) return { bearer: field("registrytoken") };
  if (field("identitytoken")) return { identityToken: field("identitytoken") };
  if (!field("auth"))
    return field("username") ? { username: field("username"), password: textOf(entry.password) } : null;
  // `echo user:password | base64` leaves a newline in it.
  const [, username, password] = /^([^:]*):(.*?)\r?\n?$/s.exec(Buffer.from(field("auth"), "base64").toString()) ?? [];
  if (username !== undefined && password !== undefined) return { username, password };
  throw invalid(`The "auth" for ${registry} in ${quoted(path)} is not USER:PASSWORD in base64.`);
}

/** Nothing that a helper prints is shown, since any of it may be the secret. */
function askHelper(
  program: string,
  key: string,
  env: NodeJS.ProcessEnv,
  signal?: AbortSignal,
): Promise<Credentials | null> {
  const limits = { timeout: HELPER_TIMEOUT_MS, killSignal: "SIGKILL", maxBuffer: MAX_HELPER_OUTPUT_BYTES } as const;
  return new Promise((resolve, reject) => {
    const child = execFile(program, ["get"], { env, signal, encoding: "buffer", ...limits }, (error, stdout) => {
      const { Username, Secret } = fieldsOf(error ? null : parseJson(stdout));
      if (typeof Secret === "string") return resolve(credentialsOf(textOf(Username), Secret));
      if (stdout.includes("credentials not found")) return resolve(null);
      const what =
        error?.code === "ENOENT"
          ? "is not on the PATH. Install it, or take it out of Docker's config.json"
          : `gave no credentials. To see why, run \`echo ${key} | ${program} get\``;
      reject(new HoldfastError("unavailable", `The credential helper ${program} ${what}.`));
    });
    child.stdin?.on("error", ignore).end(key);
  });
}

function credentialsOf(username: string, secret: string): Credentials | null {
  if (!secret) return null;
  return username === "<token>" ? { identityToken: secret } : { username, password: secret };
}
