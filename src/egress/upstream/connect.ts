// Connections of Holdfast's own: direct or through the user's proxy, with TLS checked against what the user trusts.
import { lookup } from "node:dns/promises";
import { isIP, type Socket } from "node:net";
import { connect as connectTls, type SecureContext, type TLSSocket } from "node:tls";
import { HoldfastError } from "../../api/errors.ts";
import { abortable, ignore, stayingAlive } from "../../support/async.ts";
import { errorCode, errorMessage } from "../../support/failures.ts";
import { printable } from "../../support/text.ts";
import { serverOf } from "../../support/urls.ts";
import { dialAddresses, dialling } from "./dial.ts";
import { isLoopback, proxyTo } from "./proxy.ts";
import { dialThrough } from "./proxy-tunnel.ts";

/** What OpenSSL makes of an answer in plain HTTP. */
const NOT_TLS = ["ERR_SSL_WRONG_VERSION_NUMBER", "ERR_SSL_PACKET_LENGTH_TOO_LONG"];

export interface Peers {
  /** What is being connected to, such as "a registry". */
  kind: string;
  trust(url: URL): SecureContext;
  /** Completes "If its authority is your own, …". */
  howToTrust(url: URL): string;
  /**
   * Throws to refuse. With it, only the addresses that it was shown are dialled, through a proxy too. It is shown none
   * if the name has none here, and the proxy is then given the name.
   */
  vet?(url: URL, addresses: readonly string[]): Promise<void>;
}

export function connector(env: NodeJS.ProcessEnv, peers: Peers): (url: URL, signal: AbortSignal) => Promise<Socket> {
  const connect = async (url: URL, signal: AbortSignal) => {
    const socket = await dial(url, env, peers, signal);
    // So that one which the server closes while it is idle is not used again.
    socket.allowHalfOpen = false;
    if (url.protocol === "http:") return socket.ref();
    try {
      return (await handshake(url, socket, peers, signal)).ref();
    } catch (error) {
      socket.destroy();
      throw error;
    }
  };
  return (url, signal) => stayingAlive(connect(url, signal));
}

async function dial(url: URL, env: NodeJS.ProcessEnv, peers: Peers, signal: AbortSignal): Promise<Socket> {
  const { host, port } = serverOf(url);
  const proxy = proxyTo(url, env);
  if (proxy && !peers.vet) return dialThrough(proxy, host, port, () => peers.trust(proxy), signal);
  const unreachable = (why: string, cause: unknown) => {
    const advice = isLoopback(host)
      ? `Check that ${peers.kind} runs there`
      : "Check the name, the network and HTTPS_PROXY";
    return new HoldfastError("unavailable", `Cannot reach ${url.host}. ${why} ${advice}.`, { cause });
  };
  const found = await abortable(lookup(host, { all: true }), signal).catch((error) => {
    if (proxy && !signal.aborted) return [];
    throw unreachable(`Its name was not found (${errorCode(error)}).`, error);
  });
  const addresses = found.map(({ address }) => address);
  if (peers.vet) await abortable(peers.vet(url, addresses), signal);
  if (proxy) return dialThrough(proxy, addresses[0] ?? host, port, () => peers.trust(proxy), signal);
  return dialAddresses(addresses, port, signal).catch((error: Error) => {
    throw unreachable(error.message, error.cause);
  });
}

async function handshake(url: URL, socket: Socket, peers: Peers, signal: AbortSignal): Promise<Socket> {
  const secureContext = peers.trust(url);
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
    if (secure?.authorizationError) throw untrusted(url, peers, cause);
    if (code.startsWith("ERR_SSL_")) {
      throw new HoldfastError("unsupported", `Cannot agree on TLS with ${url.host} (${code}).`, { cause });
    }
    throw error;
  }
}

function untrusted(url: URL, peers: Peers, cause: unknown): HoldfastError {
  return new HoldfastError(
    "permission_denied",
    `The certificate of ${url.host} is not trusted: ${printable(errorMessage(cause).slice(0, 300))}. If its authority is ` +
      `your own, ${peers.howToTrust(url)}.`,
    { cause },
  );
}
