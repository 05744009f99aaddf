// Where members come in: by a pool's credential, which is good for nothing else.
import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import { WebSocketServer } from "ws";
import { HoldfastError } from "../../api/errors.ts";
import { ASSIGNMENTS_PATH, MAX_MEMBER_MESSAGE_BYTES, WORKSPACE_API_PATH } from "../../pool/messages.ts";
import { joinStreams, SOCKET_OPTIONS, Tunnel } from "../../remote/tunnel.ts";
import { connectLocally } from "../../support/sockets.ts";
import { hashOf } from "../access/tokens.ts";
import type { Gateway } from "../gateway.ts";
import { bearerOf } from "../rest/requests.ts";
import { type Pool, requirePool } from "./pool.ts";

const HOW = { ...SOCKET_OPTIONS, noServer: true, clientTracking: false };
const forAssignments = new WebSocketServer({ ...HOW, maxPayload: MAX_MEMBER_MESSAGE_BYTES });
const forWorkspaces = new WebSocketServer(HOW);

export function isForPool(path: string): boolean {
  return path.startsWith("/pool/");
}

/** Resolves to the credential's id. */
async function authenticate(pool: Pool, request: IncomingMessage): Promise<string> {
  const id = await pool.tokenIdOf(hashOf(bearerOf(request) ?? ""));
  if (id) return id;
  throw new HoldfastError(
    "unauthenticated",
    "The gateway does not know this credential. It may have been revoked. Make one with `holdfast pool token`.",
  );
}

export async function admitMember(
  gateway: Gateway,
  path: string,
  request: IncomingMessage,
  socket: Socket,
  head: Buffer,
): Promise<void> {
  const pool = requirePool(gateway);
  if (path !== ASSIGNMENTS_PATH && path !== WORKSPACE_API_PATH)
    throw new HoldfastError(
      "unsupported",
      "The gateway does not speak this supervisor's protocol. Upgrade the gateway.",
    );
  const tokenId = await authenticate(pool, request);
  if (path === ASSIGNMENTS_PATH)
    return forAssignments.handleUpgrade(request, socket, head, (webSocket) => pool.attach(webSocket, tokenId));
  // It leads to no more than the gateway's own port does: each request still needs a token.
  forWorkspaces.handleUpgrade(request, socket, head, (webSocket) => {
    const tunnel = new Tunnel(webSocket, socket);
    connectLocally(gateway.apiSocket).then(
      (api) => joinStreams(api, tunnel),
      () => tunnel.destroy(),
    );
  });
}
