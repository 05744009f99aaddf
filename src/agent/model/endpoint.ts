// Where a request goes, and what it carries besides its body.
import { validateHeaderName, validateHeaderValue } from "node:http";
import type { AgentEndpoint } from "../../api/agent.ts";
import { isLoopback } from "../../egress/upstream/proxy.ts";
import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { serverOf } from "../../support/urls.ts";

const ROUTES = { openai: "/chat/completions", anthropic: "/messages" };

/** No error shows the URL, which may have a key in it. */
export function parseBaseUrl(text: string): URL {
  const url = /^https?:\/\/[^/]/i.test(text.trim()) && URL.canParse(text.trim()) ? new URL(text.trim()) : null;
  if (!url)
    throw invalid("The model's base URL must start with https:// or http://, as https://api.openai.com/v1 does.");
  if (url.username || url.password) throw invalid("The model's base URL has a password in it. Give that as the key.");
  return url;
}

export function routeOf({ url: text, api = "openai", path, allowInsecureHttp }: AgentEndpoint): URL {
  const url = parseBaseUrl(text);
  if (url.protocol === "http:" && !isLoopback(serverOf(url).host) && !allowInsecureHttp) {
    throw invalid(
      `Plain HTTP to ${quoted(url.host)} would show the key and your code to the network. Use https://, or set ` +
        "HOLDFAST_ALLOW_INSECURE_HTTP=1 (in the library, allowInsecureHttp).",
    );
  }
  const base = url.pathname.replace(/\/+$/, "");
  if (path) {
    const [name = "", query] = path.split("?");
    url.pathname = `${base.replace(/\/v\d+$/, "")}/${name.replace(/^\/+/, "")}`;
    if (query) url.search = query;
  } else if (base.endsWith(ROUTES[api])) {
    url.pathname = base;
  } else {
    // Gemini's base is /v1beta/openai.
    url.pathname = (/\/v\d+$|\/v\d+(alpha|beta)\d*(\/openai)?$/.test(base) ? base : `${base}/v1`) + ROUTES[api];
  }
  return url;
}

export function headersOf({ api, key, headers = {} }: AgentEndpoint): Record<string, string> {
  const own = { "content-type": "application/json", "user-agent": "holdfast-agent" };
  const credential = key && (api === "anthropic" ? { "x-api-key": key } : { authorization: `Bearer ${key}` });
  const given = Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value]);
  const all: Record<string, string> = { ...own, ...Object.fromEntries(given), ...credential };
  for (const [name, value] of Object.entries(all)) {
    try {
      validateHeaderName(name);
      validateHeaderValue(name, value);
    } catch {
      const what = credential && name in credential ? "The key" : `The header ${quoted(name)}`;
      throw invalid(`${what} has a character that HTTP does not allow, such as a line break. Copy it again.`);
    }
  }
  return all;
}
