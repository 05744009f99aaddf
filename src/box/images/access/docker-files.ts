// Where Docker keeps its settings.
import { homedir } from "node:os";
import { explained, invalid, unless } from "../../../support/failures.ts";
import { readBounded } from "../../../support/files.ts";
import { type Fields, isFields, parseJson } from "../../../support/json.ts";
import { formatSize } from "../../../support/sizes.ts";
import { quoted } from "../../../support/text.ts";

const MAX_SETTINGS_BYTES = 4 * 1024 ** 2;

/** `all` has those of the client and Docker Desktop, of a rootless daemon, and of the system's daemon. */
export function dockerFolders(env: NodeJS.ProcessEnv, system: string): { client: string; all: string[] } {
  // An id with no account has no home.
  const home = env.HOME || (unless(["ERR_SYSTEM_ERROR"], homedir) ?? "/");
  const client = env.DOCKER_CONFIG || `${home}/.docker`;
  return { client, all: [client, `${env.XDG_CONFIG_HOME || `${home}/.config`}/docker`, system] };
}

/** A file that is missing or blank sets nothing. */
export function readSettings(path: string): Fields {
  let bytes: Buffer | undefined;
  try {
    bytes = unless(["ENOENT", "ENOTDIR"], () => readBounded(path, MAX_SETTINGS_BYTES));
  } catch (error) {
    throw explained(`read ${quoted(path)}`, error);
  }
  if (!bytes?.toString().trim()) return {};
  if (bytes.length > MAX_SETTINGS_BYTES)
    throw invalid(`${quoted(path)} is larger than ${formatSize(MAX_SETTINGS_BYTES)}.`);
  const settings = parseJson(bytes);
  if (isFields(settings)) return settings;
  throw invalid(`${quoted(path)} is not a JSON object, so nothing in it was used. Correct it.`);
}

/** The entries of a variable, between commas or spaces. */
export function entriesIn(value = ""): string[] {
  return value.match(/[^\s,]+/g) ?? [];
}
