// When the host's own proxy applies.

import { isIP } from "node:net";
import { isInRange, parseRange } from "../../policy/addresses.ts";
import { invalid } from "../../support/failures.ts";
import { HTTP_PORT, serverOf } from "../../support/urls.ts";

/** The values of HTTPS_PROXY, HTTP_PROXY and NO_PROXY. */
export interface ProxySettings {
  https: string | null;
  http: string | null;
  none: string;
}

const VARIABLES = { https: "HTTPS_PROXY", http: "HTTP_PROXY" } as const;

export function proxySettings(env: NodeJS.ProcessEnv): ProxySettings {
  const setting = (name: string) => env[name.toLowerCase()] || env[name] || null;
  const proxy = { https: setting("HTTPS_PROXY"), http: setting("HTTP_PROXY"), none: setting("NO_PROXY") ?? "" };
  checkProxySettings(proxy);
  return proxy.https || proxy.http ? proxy : { ...proxy, none: "" };
}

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

/** By how it is written, never by what it resolves to: a name's owner chooses that. */
export function isLoopback(host: string): boolean {
  return host === "localhost" || host === "::1" || (isIP(host) === 4 && host.startsWith("127."));
}

/** For requests of Holdfast's own. The scheme chooses the variable, and loopback is never proxied. */
export function proxyTo(url: URL, env: NodeJS.ProcessEnv): URL | null {
  const { host, port } = serverOf(url);
  if (isLoopback(host)) return null;
  const settings = proxySettings(env);
  const proxy = url.protocol === "https:" ? settings.https : settings.http;
  return proxyFor({ ...settings, https: proxy, http: proxy }, host, port);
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
