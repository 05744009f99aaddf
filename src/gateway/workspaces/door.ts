// A workspace's way to the API passes no policy and no ceiling, so it must lead to no other org. The workspace's
// supervisor begins each connection with the id of its org.
import type { Server } from "node:http";
import type { Socket } from "node:net";
import { ignore } from "../../support/async.ts";

const ORG_ID_BYTES = 12;
const ADDRESS_PREFIX = "workspace of ";

const addresses = new WeakMap<Socket, string>();

/** Has the server take that id off each connection before it parses the rest. */
export function expectOrgIds(server: Server): void {
  const listeners = server.listeners("connection");
  server.removeAllListeners("connection").on("connection", (socket: Socket) => {
    const hangUp = () => socket.destroy();
    const read = () => {
      const id: Buffer | null = socket.read(ORG_ID_BYTES);
      if (!id) return;
      addresses.set(socket.off("readable", read).off("end", hangUp), ADDRESS_PREFIX + id.toString("latin1"));
      for (const listener of listeners) listener.call(server, socket);
    };
    socket.on("error", ignore).on("end", hangUp).on("readable", read);
  });
}

/** What stands for the client's address, if it came this way. */
export function workspaceAddressOf(socket: Socket): string | undefined {
  return addresses.get(socket);
}

/** The id of the org whose workspace has that address. Null for any other client. */
export function orgBehind(address: string): string | null {
  return address.startsWith(ADDRESS_PREFIX) ? address.slice(ADDRESS_PREFIX.length) : null;
}
