import { closeSync, constants, openSync } from "node:fs";
import { connect, type Socket } from "node:net";
import { errorCode, explained } from "../../../support/failures.ts";

const MAX_SOCKET_PATH_BYTES = 107;

/** Connects to the keeper's socket in a box's folder, however long that path is. Null if nobody listens. */
export async function connectIn(folder: string): Promise<Socket | null> {
  let path = `${folder}/socket`;
  let fd: number | undefined;
  try {
    if (Buffer.byteLength(path) > MAX_SOCKET_PATH_BYTES) {
      fd = openSync(folder, constants.O_RDONLY | constants.O_DIRECTORY);
      path = `/proc/self/fd/${fd}/socket`;
    }
    return await new Promise((resolve, reject) => {
      const socket = connect({ path }, () => resolve(socket)).on("error", reject);
    });
  } catch (error) {
    // A reset means that the listener closed with this connection still in its queue.
    if (["ENOENT", "ECONNREFUSED", "ECONNRESET"].includes(errorCode(error) ?? "")) return null;
    throw explained("connect to the box", error);
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}
