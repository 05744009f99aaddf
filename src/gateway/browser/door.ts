// Where a browser signs in and out.
import type { IncomingMessage, ServerResponse } from "node:http";
import { invalid } from "../../support/failures.ts";
import { fieldsOf } from "../../support/json.ts";
import { findCaller } from "../access/tokens.ts";
import type { Dispatcher } from "../dispatch.ts";
import type { Gateway } from "../gateway.ts";
import { HttpError, sendJson } from "../rest/answers.ts";
import { addressOf, readJson } from "../rest/requests.ts";
import { requireOwnOrigin, sessionTokenOf, setCookieHeader } from "./credentials.ts";
import { endSession, openSession } from "./sessions.ts";

const MAX_BODY_BYTES = 4096;

async function makerOf(dispatcher: Dispatcher, request: IncomingMessage) {
  const { code, token } = fieldsOf(await readJson(request, MAX_BODY_BYTES));
  if (typeof code === "string" && token === undefined) return { code };
  if (typeof token !== "string" || code !== undefined) throw invalid('Give either a link\'s "code", or a "token".');
  const { tokenId } = await dispatcher.identify({ token, address: addressOf(request) });
  return { tokenId };
}

export async function answerSession(
  gateway: Gateway,
  dispatcher: Dispatcher,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  if (request.method !== "POST" && request.method !== "DELETE")
    throw new HttpError(405, "invalid_argument", "That path takes POST, DELETE.", { allow: "POST, DELETE" });
  requireOwnOrigin(gateway, request);
  dispatcher.admitStranger({ address: addressOf(request) });
  if (request.method === "POST") {
    const { cookie, proof, expiresAt } = await openSession(gateway, await makerOf(dispatcher, request));
    return sendJson(response, 200, { proof }, setCookieHeader(gateway, request, cookie, expiresAt - Date.now()));
  }
  const token = sessionTokenOf(gateway, request);
  const caller = token ? await findCaller(gateway.database, { token }) : null;
  if (caller) await endSession(gateway, caller);
  sendJson(response, 200, {}, setCookieHeader(gateway, request, "", 0));
}
