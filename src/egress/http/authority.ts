import { canonicalHost } from "../../policy/hosts.ts";
import type { Tunnel } from "../tunnel.ts";

const AUTHORITY = /^(?:\[([\da-f.]*:[\da-f:.]*)\]|([\w.-]+))(?::([1-9]\d{0,4}))?$/i;

/** Whether a Host header names the tunnel's own host and port. `defaultPort` is the one that it may leave out. */
export function isAuthorityOf(tunnel: Pick<Tunnel, "host" | "port">, hostHeader: string, defaultPort: number): boolean {
  const [, address, name, port = defaultPort] = AUTHORITY.exec(hostHeader) ?? [];
  const host = address ?? name;
  return host !== undefined && Number(port) === tunnel.port && canonicalHost(host) === canonicalHost(tunnel.host);
}
