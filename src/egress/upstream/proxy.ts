// The host's own proxy: when it applies, and a tunnel through it.

import { request } from "node:http";
import { isIP, type Socket } from "node:net";
import { unescape as decodeLeniently } from "node:querystring";
import { connect as connectTls, type SecureContext } from "node:tls";
import { isInRange, parseRange } from "../../policy/addresses.ts";
import { ignore } from "../../support/async.ts";
import { invalid } from "../../support/failures.ts";
import { hostAndPort } from "../../support/text.ts";
import { dialling, openSocket } from "./dial.ts";

/** The values of HTTPS_PROXY, HTTP_PROXY and NO_PROXY. */
export interface ProxySettings {
  https: string | null;
  http: string | null;
  none: string;
}

const VARIABLES = { https: "HTTPS_PROXY", http: "HTTP_PROXY" } as const;
const HTTP_PORT = 80;
const HTTPS_PORT = 443;
const PROXY_AUTHENTICATION_REQUIRED = 407;

export function checkProxySettings(settings: ProxySettings): void {
  proxyUrl(settings, "https");
  proxyUrl(settings, "http");
}

/** Null if the connection is made directly. */
export function proxyFor(settings: ProxySettings, host: string, port: number): URL | null {
  const proxy = proxyUrl(settings, port === HTTP_PORT ? "http" : "https");
  if (!proxy) return null;
  const entries = settings.none.toLowerCase().match(/[^\s,]+/g) ?? [];
  return entries.some((entry) => exempts(entry, host.toLowerCase(), port)) ? null : proxy;
}

/** No message shows the value: in one that does not parse, there is no telling which part is a password. */
function proxyUrl(settings: ProxySettings, kind: keyof typeof VARIABLES): URL | null {
  const value = settings[kind]?.trim();
  if (!value) return null;
  const unusable = (problem: string) =>
    invalid(`${VARIABLES[kind]} ${problem}. Set it to http://HOST:PORT or https://HOST:PORT, or unset it.`);
  const text = /^[a-z][a-z\d+.-]*:\/\//i.test(value) ? value : `http://${value}`;
  if (/^socks/i.test(text)) throw unusable("names a SOCKS proxy, which Holdfast cannot use");
  const url = /^https?:\/\/[^/]/i.test(text) && URL.canParse(text) ? new URL(text) : null;
  if (!url) throw unusable("is not the URL of an HTTP proxy");
  // Otherwise the user's name would be taken for the host, and be shown as that.
  if (`${url.pathname}${url.search}${url.hash}`.includes("@")) {
    throw unusable("has a password with characters that must be percent-encoded");
  }
  return url;
}

/** One entry of NO_PROXY. A range is compared with an address only, never with what a name resolves to. */
function exempts(entry: string, host: string, port: number): boolean {
  const [, pattern = entry, onlyPort] = /^\[(.*)\](?::(\d+))?$/.exec(entry) ?? /^([^:]*):(\d+)$/.exec(entry) ?? [];
  if (onlyPort !== undefined && Number(onlyPort) !== port) return false;
  if (pattern === "*") return true;
  if (isIP(host)) {
    const range = parseRange(pattern);
    return range !== null && isInRange(range, host);
  }
  const domain = pattern.replace(/^\*?\.|\.$/g, "");
  return `.${host.replace(/\.$/, "")}`.endsWith(`.${domain}`);
}

/** `target` is a name or an address. Resolves and rejects as `dialAddresses` does. */
export function dialThrough(
  proxy: URL,
  target: string,
  port: number,
  upstream: () => SecureContext,
  signal?: AbortSignal,
): Promise<Socket> {
  const authority = hostAndPort(target, port);
  return dialling(`reach ${authority} through the proxy at ${proxy.host}`, signal, (succeed, fail) => {
    let pending: Socket | undefined;
    const asking = request({
      method: "CONNECT",
      path: authority,
      headers: { Host: authority, Connection: "keep-alive", ...credentialsOf(proxy) },
      createConnection: () => {
        pending = connectTo(proxy, upstream);
        return pending;
      },
    });
    asking.on("error", fail).on("connect", ({ statusCode = 0 }, socket, early) => {
      if (statusCode < 200 || statusCode > 299) return fail(refusal(statusCode));
      pending = undefined;
      socket.unshift(early);
      succeed(socket);
    });
    asking.end();
    return () => pending?.destroy();
  });
}

function connectTo(proxy: URL, upstream: () => SecureContext): Socket {
  const host = proxy.hostname.replace(/^\[|\]$/g, "");
  if (proxy.protocol === "http:") return openSocket({ host, port: Number(proxy.port || HTTP_PORT) });
  const checks = { secureContext: upstream(), rejectUnauthorized: true, host, servername: isIP(host) ? "" : host };
  const socket = openSocket({ host, port: Number(proxy.port || HTTPS_PORT) });
  return connectTls({ ...checks, socket })
    .on("error", ignore)
    .unref();
}

function credentialsOf({ username, password }: URL): Record<string, string> {
  if (!username && !password) return {};
  return {
    "Proxy-Authorization": `Basic ${Buffer.from(decodeLeniently(`${username}:${password}`)).toString("base64")}`,
  };
}

function refusal(status: number): Error {
  const hint = status === PROXY_AUTHENTICATION_REQUIRED ? ", so check the user and password in its URL" : "";
  return new Error(`it answered with status ${status}${hint}`);
}
