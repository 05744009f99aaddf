// Connections to registries: direct or through the user's proxy, with TLS checked against what the user trusts.
import { lookup } from "node:dns/promises";
import { isIP, type Socket } from "node:net";
import { connect as connectTls, type SecureContext, type TLSSocket } from "node:tls";
import { HoldfastError } from "../../../api/errors.ts";
import { dialAddresses, dialling } from "../../../egress/upstream/dial.ts";
import { proxyFor, proxySettings } from "../../../egress/upstream/proxy.ts";
import { dialThrough } from "../../../egress/upstream/proxy-tunnel.ts";
import type { RegistryAccess } from "../../../image/registry/access.ts";
import { abortable, ignore, stayingAlive } from "../../../support/async.ts";
import { errorCode, errorMessage } from "../../../support/failures.ts";
import { printable } from "../../../support/text.ts";
import { serverOf } from "../../../support/urls.ts";
import { isLoopback } from "./plain.ts";
import { trustFor } from "./trust.ts";

/** What OpenSSL makes of an answer in plain HTTP. */
const NOT_TLS = ["ERR_SSL_WRONG_VERSION_NUMBER", "ERR_SSL_PACKET_LENGTH_TOO_LONG"];

export function connector(env: NodeJS.ProcessEnv, folders: readonly string[]): RegistryAccess["connect"] {
  const connect = async (url: URL, signal: AbortSignal) => {
    const socket = await dial(url, env, folders, signal);
    // So that one which the server closes while it is idle is not used again.
    socket.allowHalfOpen = false;
    if (url.protocol === "http:") return socket.ref();
    try {
      return (await handshake(url, socket, trustFor(url, env, folders), signal)).ref();
    } catch (error) {
      socket.destroy();
      throw error;
    }
  };
  return (url, signal) => stayingAlive(connect(url, signal));
}

/** As in Docker, the scheme chooses the variable, and this machine itself is never reached through a proxy. */
export function proxyTo(url: URL, env: NodeJS.ProcessEnv): URL | null {
  const { host, port } = serverOf(url);
  if (isLoopback(host)) return null;
  const settings = proxySettings(env);
  const proxy = url.protocol === "https:" ? settings.https : settings.http;
  return proxyFor({ ...settings, https: proxy, http: proxy }, host, port);
}

async function dial(
  url: URL,
  env: NodeJS.ProcessEnv,
  folders: readonly string[],
  signal: AbortSignal,
): Promise<Socket> {
  const { host, port } = serverOf(url);
  const proxy = proxyTo(url, env);
  if (proxy) return dialThrough(proxy, host, port, () => trustFor(proxy, env, folders), signal);
  const unreachable = (why: string, cause: unknown) => {
    const advice = isLoopback(host)
      ? "Check that a registry runs there"
      : "Check the name, the network and HTTPS_PROXY";
    return new HoldfastError("unavailable", `Cannot reach ${url.host}. ${why} ${advice}.`, { cause });
  };
  const found = await abortable(lookup(host, { all: true }), signal).catch((error) => {
    throw unreachable(`Its name was not found (${errorCode(error)}).`, error);
  });
  const addresses = found.map(({ address }) => address);
  return dialAddresses(addresses, port, signal).catch((error: Error) => {
    throw unreachable(error.message, error.cause);
  });
}

async function handshake(url: URL, socket: Socket, secureContext: SecureContext, signal: AbortSignal): Promise<Socket> {
  const { host } = serverOf(url);
  let secure: TLSSocket | undefined;
  try {
    return await dialling(`start TLS with ${url.host}`, signal, (succeed, fail) => {
      // Said outright, or NODE_TLS_REJECT_UNAUTHORIZED could turn the check off.
      const checks = { secureContext, rejectUnauthorized: true, host, servername: isIP(host) ? "" : host };
      secure = connectTls({ ...checks, socket });
      secure.on("error", fail).on("secureConnect", () => succeed(secure as TLSSocket));
      return ignore;
    });
  } catch (error) {
    secure?.destroy();
    const { cause } = error as Error;
    const code = errorCode(cause) ?? "";
    if (NOT_TLS.includes(code)) throw new HoldfastError("protocol", `${url.host} does not speak TLS.`, { cause });
    if (secure?.authorizationError) throw untrusted(url, cause);
    if (code.startsWith("ERR_SSL_")) {
      throw new HoldfastError("unsupported", `Cannot agree on TLS with ${url.host} (${code}).`, { cause });
    }
    throw error;
  }
}

function untrusted({ host }: URL, cause: unknown): HoldfastError {
  return new HoldfastError(
    "permission_denied",
    `The certificate of ${host} is not trusted: ${printable(errorMessage(cause).slice(0, 300))}. If its authority is ` +
      `your own, put that in ~/.docker/certs.d/${host}/ca.crt, or name its file in NODE_EXTRA_CA_CERTS.`,
    { cause },
  );
}
