// Which servers may be spoken to without TLS.
import { isIP } from "node:net";
import { isLoopback } from "../../../egress/upstream/proxy.ts";
import { isInRange, parseRange } from "../../../policy/addresses.ts";
import { serverOf } from "../../../support/urls.ts";
import { entriesIn } from "./docker-files.ts";

export function allowsPlainHttp(env: NodeJS.ProcessEnv, url: URL): boolean {
  const { host, port } = serverOf(url);
  if (isLoopback(host)) return true;
  return entriesIn(env.HOLDFAST_INSECURE_REGISTRIES?.toLowerCase()).some((given) => {
    const entry = given.replace(/^https?:\/\/|\/$/g, "");
    const range = isIP(host) ? parseRange(entry) : null;
    return range ? isInRange(range, host) : entry === url.hostname || entry === `${url.hostname}:${port}`;
  });
}
