import { once } from "node:events";
import * as net from "node:net";
import { onTestFinished } from "vitest";

/** It is closed, with its connections, when the test ends. A function is taken for a half-open server's handler. */
export async function serve(handler, host = "127.0.0.1", port = 0) {
  const server = typeof handler === "function" ? net.createServer({ allowHalfOpen: true }, handler) : handler;
  const sockets = [];
  server.prependListener("connection", (socket) => sockets.push(socket.on("error", () => {})));
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  await once(server.listen({ port, host, backlog: 2048 }), "listening");
  return { server, sockets, port: server.address().port };
}
