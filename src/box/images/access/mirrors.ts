import { canonicalRegistry, DOCKER_HUB } from "../../../image/reference.ts";
import { invalid } from "../../../support/failures.ts";
import { listOf, textOf } from "../../../support/json.ts";
import { entriesIn, readSettings } from "./docker-files.ts";

const VARIABLE = "HOLDFAST_REGISTRY_MIRRORS";

/** The variable, even when it is empty, takes the place of Docker's own setting. */
export function mirrorsFor(registry: string, env: NodeJS.ProcessEnv, folders: readonly string[]): URL[] {
  if (env[VARIABLE] === undefined) return registry === DOCKER_HUB ? dockersMirrors(folders) : [];
  return entriesIn(env[VARIABLE].replace(/ ?= ?/g, "=")).flatMap((entry, at) => {
    const [, mirrored = DOCKER_HUB, address = ""] = /^(?:([^=/]*)=)?(.*)$/.exec(entry) ?? [];
    const url = mirrorUrl(address);
    if (url && canonicalRegistry(mirrored)) return canonicalRegistry(mirrored) === registry ? [url] : [];
    // It is not shown, as it may hold a password.
    throw invalid(`Entry ${at + 1} of ${VARIABLE} must be URL or REGISTRY=URL, with no password or query in the URL.`);
  });
}

function mirrorUrl(address: string): URL | null {
  const text = address.includes("://") ? address : `https://${address}`;
  const url = /^https?:/i.test(text) && URL.canParse(text) ? new URL(text) : null;
  return url && !(url.username || url.password || url.search) ? url : null;
}

/** These files are another program's, and may be root's alone. What cannot be used is passed over. */
function dockersMirrors(folders: readonly string[]): URL[] {
  const urls = folders.flatMap((folder) => {
    try {
      const listed = listOf(readSettings(`${folder}/daemon.json`)["registry-mirrors"]);
      return listed.flatMap((entry) => mirrorUrl(textOf(entry).trim()) ?? []);
    } catch {
      return [];
    }
  });
  return [...new Map(urls.map((url) => [url.href, url])).values()];
}
