// Opens a WebSocket to a gateway, with the credential as it is in its file now.
import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import { WebSocket } from "ws";
import { HoldfastError } from "../../api/errors.ts";
import { readTokenFile } from "../../remote/credentials.ts";
import { failureIn } from "../../remote/tunnel.ts";
import { errorCode, errorMessage } from "../../support/failures.ts";
import { parseJson } from "../../support/json.ts";
import { quoted } from "../../support/text.ts";
import { MAX_GATEWAY_MESSAGE_BYTES, POOL_TOKEN_PREFIX } from "../messages.ts";
import type { MemberConfig } from "./config.ts";

const HANDSHAKE_PATIENCE_MS = 5000;
const MAX_REFUSAL_CHARACTERS = 4096;

export interface Dialled {
  webSocket: WebSocket;
  socket: Socket;
}

/** Anything else is not sent, since it may be a token that can do far more. */
function credentialIn(path: string): string {
  const token = readTokenFile(path).trim();
  if (new RegExp(`^${POOL_TOKEN_PREFIX}_[\\w-]{1,250}$`).test(token)) return token;
  const what = token === "" ? "is empty" : "does not hold a pool's credential";
  throw new HoldfastError("unauthenticated", `${quoted(path)} ${what}. Write one there with \`holdfast pool token\`.`);
}

async function refusalIn(response: IncomingMessage): Promise<Error> {
  let text = "";
  for await (const chunk of response) {
    text += chunk;
    if (text.length > MAX_REFUSAL_CHARACTERS) break;
  }
  const unknown = `It does not answer as a gateway does (HTTP ${response.statusCode}). Check the URL.`;
  return failureIn(parseJson(text)) ?? new HoldfastError("unavailable", unknown);
}

/** `signal` abandons an attempt that has yet to succeed. */
export async function dialGateway(
  url: string,
  { tokenFile, ca }: MemberConfig,
  signal?: AbortSignal,
): Promise<Dialled> {
  signal?.throwIfAborted();
  const webSocket = new WebSocket(url, {
    headers: { authorization: `Bearer ${credentialIn(tokenFile)}` },
    ca,
    perMessageDeflate: false,
    maxPayload: MAX_GATEWAY_MESSAGE_BYTES,
    handshakeTimeout: HANDSHAKE_PATIENCE_MS,
  });
  const abandon = () => webSocket.terminate();
  signal?.addEventListener("abort", abandon);
  return new Promise<Dialled>((resolve, reject) => {
    webSocket.on("error", (error) => {
      const why = errorMessage(error) || errorCode(error);
      reject(new HoldfastError("unavailable", `Cannot reach it: ${why}. Check its URL, and that it is running.`));
    });
    webSocket.on("unexpected-response", (_, response) => void refusalIn(response).then(reject, reject).then(abandon));
    webSocket.once("upgrade", ({ socket }) => webSocket.once("open", () => resolve({ webSocket, socket })));
  }).finally(() => signal?.removeEventListener("abort", abandon));
}
