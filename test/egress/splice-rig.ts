// A spliced connection between real sockets, with a stand-in for the rest of the supervisor.

import { once } from "node:events";
import { Secrets } from "../../src/egress/secrets/secrets.ts";
import { splice } from "../../src/egress/splice/splice.ts";
import { serve } from "../support/servers.ts";
import { HOST, openProxy } from "./rig.ts";

/** Keeps what the latest connection sent, and how it ended. `answer` is given the socket and each chunk's text. */
export async function recorder(answer = () => {}) {
  const record = { heard: "", ending: null, socket: null };
  const served = await serve((socket) => {
    Object.assign(record, { heard: "", ending: null, socket });
    socket.on("data", (chunk) => {
      record.heard += chunk.toString("latin1");
      answer(socket, chunk.toString("latin1"));
    });
    socket.on("error", (error) => Object.assign(record, { ending: error.code }));
    socket.on("end", () => {
      record.ending = "end";
      socket.end();
    });
  });
  return Object.assign(record, served);
}

export function openSplice(upstream, { host = HOST, serverName = false, hostHeader = false, secrets = [] } = {}) {
  const checks = { serverName, hostHeader, secrets: new Secrets(secrets) };
  return openProxy(upstream, { host, endpoint: {}, carry: (tunnel) => splice(tunnel, tunnel.dial(), checks) });
}

/** Writes each piece only once the splice has read the last, so that it meets every cut. */
export async function trickle(proxy, pieces) {
  const accepted = once(proxy.server, "connection");
  const socket = proxy.connect();
  const [inner] = await accepted;
  let sent = 0;
  for (const piece of pieces) {
    socket.write(piece, "latin1");
    sent += piece.length;
    while (inner.bytesRead < sent || !inner.readableFlowing || inner.readableLength > 0) {
      if (inner.destroyed) return socket;
      await new Promise(setImmediate);
    }
  }
  return socket;
}
