// An ingress on loopback, in front of a server that stands for a box.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import * as http from "node:http";
import * as net from "node:net";
import { Duplex } from "node:stream";
import { onTestFinished } from "vitest";
import { WebSocket } from "ws";
import { Ingress } from "../../src/gateway/ingress/ingress.ts";
import { serve } from "../support/servers.ts";
import { textOf } from "../support/streams.ts";

export const HOST = "3000-0123456789ab.preview.test";
export const SIBLING = "4000-0123456789ab.preview.test";
export const BEARER = { authorization: "Bearer hf_good" };

export function echo(request, response) {
  response.end(JSON.stringify({ url: request.url, ...request.headers }));
}

/** Like what Box.dial gives, it has none of a socket's own methods. */
async function dialPlain(port) {
  const socket = net.connect(port, "127.0.0.1").setNoDelay();
  await once(socket, "connect");
  const connection = new Duplex({
    allowHalfOpen: false,
    read: () => socket.resume(),
    write: (bytes, _encoding, done) => socket.write(bytes, done),
    final: (done) => socket.end(done),
    destroy(error, done) {
      socket.destroy();
      done(error);
    },
  });
  socket.on("data", (bytes) => connection.push(bytes) || socket.pause());
  socket.on("end", () => connection.push(null)).on("error", (error) => connection.destroy(error));
  return connection;
}

/** `app` is a server, or the handler of an HTTP server. */
export async function openRig(app = echo, { isSecure = false, ...overrides } = {}) {
  const box = await serve(typeof app === "function" ? http.createServer(app) : app);
  const state = { isRevoked: false, watchers: new Set(), dialled: [], traffic: 0 };
  const directory = {
    admit: async ({ token, tokenId }) =>
      !state.isRevoked && (token === "hf_good" || tokenId === "t1") ? { tokenId: "t1" } : null,
    watch(_destination, _visitor, end) {
      state.watchers.add(end);
      return () => state.watchers.delete(end);
    },
  };
  const destination = {
    id: "0123456789ab",
    port: 3000,
    isPublic: false,
    async dial() {
      state.dialled.push(await dialPlain(box.port));
      return state.dialled.at(-1);
    },
    onTraffic: () => state.traffic++,
    ...overrides,
  };
  const ingress = new Ingress({ directory, signingKey: randomBytes(32), isSecure });
  onTestFinished(() => ingress.close());
  const front = http.createServer((...args) => ingress.serve(destination, ...args));
  const { port } = await serve(front.on("upgrade", (...args) => ingress.upgrade(destination, ...args)));

  const begin = (path, headers = BEARER, method = "GET") =>
    http.request({ host: "127.0.0.1", port, path, method, agent: false, headers: { host: HOST, ...headers } });
  async function ask(path, headers, method, body) {
    const [response] = await once(begin(path, headers, method).end(body), "response");
    return { status: response.statusCode, headers: response.headers, text: await textOf(response) };
  }
  const ticket = (hostname = HOST) => ingress.ticket(hostname, { tokenId: "t1" });
  const signIn = async () => (await ask(ticket(), {})).headers["set-cookie"][0].split(";")[0];
  const webSocket = (headers = BEARER, path = "/", protocols = []) =>
    new WebSocket(`ws://127.0.0.1:${port}${path}`, protocols, { headers: { host: HOST, ...headers } });
  return { box, port, state, directory, destination, ingress, begin, ask, ticket, signIn, webSocket };
}
