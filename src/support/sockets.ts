import { connect, type Server, type Socket } from "node:net";
import { HoldfastError } from "../api/errors.ts";
import { errorMessage, explained } from "./failures.ts";
import { logged } from "./log.ts";

const BACKLOG = 4096;

/** To a Unix socket. It is half-open. */
export function connectLocally(path: string): Promise<Socket> {
  return new Promise((resolve, reject) => {
    const socket: Socket = connect({ path, allowHalfOpen: true }, () => resolve(socket)).on("error", reject);
  });
}

/** For a server whose place is given by --listen. `what` names that place. */
export function listen(
  server: Server,
  where: { host: string; port: number } | { path: string },
  what: string,
): Promise<void> {
  return new Promise((resolve, reject) => {
    server.once("error", (error) => {
      const cause = errorMessage(explained(`listen on ${what}`, error));
      reject(new HoldfastError("unavailable", `${cause} Choose another with --listen.`));
    });
    server.listen({ ...where, backlog: BACKLOG }, () => {
      server.on("error", logged("listener_failed"));
      resolve();
    });
  });
}
