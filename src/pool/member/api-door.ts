// A workspace's way to the gateway's API, through the member that supervises it.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type Socket } from "node:net";
import { joinStreams, Tunnel } from "../../remote/tunnel.ts";
import { ignore, sleep } from "../../support/async.ts";
import { connectLocally } from "../../support/sockets.ts";
import type { DialApi } from "../brief.ts";
import { WORKSPACE_API_PATH } from "../messages.ts";
import type { MemberConfig } from "./config.ts";
import { dialGateway } from "./dial.ts";

// Longer than a move to another gateway takes.
const ATTACH_PATIENCE_MS = 5000;
const RETRY_MS = 100;

/** A supervisor carries only real sockets, so one is made here for each tunnel. `gateway` is null while it has none. */
export async function openApiDoor(config: MemberConfig, gateway: () => string | null): Promise<DialApi> {
  const lead = async (caller: Socket) => {
    for (const deadline = performance.now() + ATTACH_PATIENCE_MS; performance.now() < deadline; await sleep(RETRY_MS)) {
      const url = gateway();
      const dialled = url && (await dialGateway(url + WORKSPACE_API_PATH, config).catch(ignore));
      if (dialled) return joinStreams(caller, new Tunnel(dialled.webSocket, dialled.socket));
    }
    caller.destroy();
  };
  // In the abstract namespace, which has no file to leave behind, and which no box shares.
  const path = `\0holdfast-api-${randomUUID()}`;
  const server = createServer({ allowHalfOpen: true }, (caller) => void lead(caller.on("error", ignore)));
  await once(server.unref().listen(path), "listening");
  return () => connectLocally(path);
}
