import { once } from "node:events";
import { createServer } from "node:net";

export async function freePort() {
  const server = createServer();
  await once(server.listen(0), "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}
