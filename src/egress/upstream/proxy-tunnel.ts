// A tunnel through the host's own proxy.

import { request } from "node:http";
import { isIP, type Socket } from "node:net";
import { unescape as decodeLeniently } from "node:querystring";
import { connect as connectTls, type SecureContext } from "node:tls";
import { ignore } from "../../support/async.ts";
import { hostAndPort } from "../../support/text.ts";
import { serverOf } from "../../support/urls.ts";
import { dialling, openSocket } from "./dial.ts";

const PROXY_AUTHENTICATION_REQUIRED = 407;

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
  const { host, port } = serverOf(proxy);
  if (proxy.protocol === "http:") return openSocket({ host, port });
  const checks = { secureContext: upstream(), rejectUnauthorized: true, host, servername: isIP(host) ? "" : host };
  const socket = openSocket({ host, port });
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
