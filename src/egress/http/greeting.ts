// The start of the box's connection: tells TLS from cleartext, and ends TLS here.
import type { Socket } from "node:net";
import { TLSSocket } from "node:tls";
import { canonicalHost } from "../../policy/hosts.ts";
import { deferred } from "../../support/async.ts";
import { errorCode } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import type { Certificates, Tunnel } from "../tunnel.ts";
import { Refusal } from "./refusal.ts";

const TLS_HANDSHAKE_RECORD = 0x16;
/** For the first byte and the handshake. It is what ends a protocol in which the server speaks first. */
const GREETING_TIMEOUT_MS = 60_000;
const NO_INSPECTION = "list the endpoint with no `protocol` and no secret";

/** The program and we could not agree on TLS. No rule was broken, and no reply can be sent. */
export class HandshakeFailure extends Refusal {}

function handshakeFailure(error?: Error & { reason?: string }): Refusal {
  if (error instanceof Refusal) return error;
  const cause = error?.reason ? ` (${error.reason})` : "";
  const detail = /NO_APPLICATION_PROTOCOL/.test(errorCode(error) ?? "")
    ? `The program does not offer HTTP/1.1, and HTTP/2 cannot be inspected. Let it use HTTP/1.1, or ${NO_INSPECTION}`
    : `The program gave up on TLS${cause}, most likely since it does not trust the box's certificate authority. ` +
      `Have it read the file that SSL_CERT_FILE names, or ${NO_INSPECTION}`;
  return new HandshakeFailure("unsupported_l7_protocol", detail);
}

/** Leaves it unread, and the socket paused. Undefined if the connection ends with none. */
function firstByte(client: Socket): Promise<number | undefined> {
  if (client.readableEnded || client.destroyed) return Promise.resolve(undefined);
  return new Promise((resolve) => {
    const done = (chunk?: unknown) => {
      client.off("data", done).off("end", done).off("close", done).pause();
      if (Buffer.isBuffer(chunk)) client.unshift(chunk);
      resolve(Buffer.isBuffer(chunk) ? chunk[0] : undefined);
    };
    client.on("data", done).on("end", done).on("close", done).resume();
  });
}

function terminate(tunnel: Tunnel, certificates: Certificates): Promise<Socket> {
  const secureContext = certificates.contextFor(tunnel.host);
  const secured = deferred<Socket>();
  const socket = new TLSSocket(tunnel.client, {
    isServer: true,
    secureContext,
    ALPNProtocols: ["http/1.1"],
    SNICallback(name, answer) {
      if (canonicalHost(name) === canonicalHost(tunnel.host)) return answer(null, secureContext);
      answer(new Refusal("request_authority_mismatch", `TLS is for ${quoted(name)}, not for ${tunnel.host}`));
    },
  });
  tunnel.wrappedIn(socket);
  const fail = (error?: Error) => {
    secured.reject(handshakeFailure(error));
    socket.destroy();
  };
  const ended = () => fail();
  socket.disableRenegotiation();
  // With no tls.Server behind it, a socket reports a bad record only as "_tlsError", and buffers all that follows.
  socket.on("error", fail).on("_tlsError", fail).on("end", ended).on("close", ended);
  socket.once("secure", () => secured.resolve(socket.off("end", ended).off("close", ended)));
  return secured.promise;
}

/** The socket to speak HTTP on, which is the tunnel's own unless it is TLS. Rejects with a Refusal. */
export async function greet(tunnel: Tunnel, certificates: Certificates): Promise<Socket> {
  const { client } = tunnel;
  let isLate = false;
  const timer = setTimeout(() => {
    isLate = true;
    client.destroy();
  }, GREETING_TIMEOUT_MS).unref();
  try {
    if ((await firstByte(client)) === TLS_HANDSHAKE_RECORD) return await terminate(tunnel, certificates);
    if (!isLate) return client;
    const detail = `The program sent no request. For a protocol in which the server speaks first, ${NO_INSPECTION}`;
    throw new HandshakeFailure("unsupported_l7_protocol", detail);
  } finally {
    clearTimeout(timer);
  }
}
