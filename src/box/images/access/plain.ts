// Which servers may be spoken to without TLS.
import { isIP } from "node:net";
import { isInRange, parseRange } from "../../../policy/addresses.ts";
import { serverOf } from "../../../support/urls.ts";
import { entriesIn } from "./docker-files.ts";

/** By how it is written, never by what it resolves to: a name's owner chooses that. */
export function isLoopback(host: string): boolean {
  return host === "localhost" || host === "::1" || (isIP(host) === 4 && host.startsWith("127."));
}

export function allowsPlainHttp(env: NodeJS.ProcessEnv, url: URL): boolean {
  const { host, port } = serverOf(url);
  if (isLoopback(host)) return true;
  return entriesIn(env.HOLDFAST_INSECURE_REGISTRIES?.toLowerCase()).some((given) => {
    const entry = given.replace(/^https?:\/\/|\/$/g, "");
    const range = isIP(host) ? parseRange(entry) : null;
    return range ? isInRange(range, host) : entry === url.hostname || entry === `${url.hostname}:${port}`;
  });
}
