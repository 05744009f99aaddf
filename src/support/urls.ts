// Hosts and ports, as URLs have them.

export const HTTP_PORT = 80;
export const HTTPS_PORT = 443;
export const WEB_PORTS: readonly number[] = [HTTP_PORT, HTTPS_PORT];

export const SCHEME_PORTS: ReadonlyMap<string, number> = new Map([
  ["http", HTTP_PORT],
  ["ws", HTTP_PORT],
  ["https", HTTPS_PORT],
  ["wss", HTTPS_PORT],
]);

/** An IPv6 address, without the brackets that a URL puts round it. */
export function unbracketed(host: string): string {
  return host.replace(/^\[(.*)\]$/, "$1");
}

/** Where an http or https URL is dialled. */
export function serverOf({ hostname, port, protocol }: URL): { host: string; port: number } {
  return { host: unbracketed(hostname), port: Number(port || (protocol === "https:" ? HTTPS_PORT : HTTP_PORT)) };
}
