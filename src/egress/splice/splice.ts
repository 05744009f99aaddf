// A connection that is carried untouched. Its guards may end it, but never change a byte.
import type { Socket } from "node:net";
import type { Denial } from "../../policy/verdicts.ts";
import { ignore } from "../../support/async.ts";
import { errorMessage } from "../../support/failures.ts";
import { closeSoon, HALF_CLOSED_SILENCE_MS, linger } from "../http/sockets.ts";
import type { Secrets } from "../secrets/secrets.ts";
import type { Tunnel } from "../tunnel.ts";
import { isRecordType } from "./client-hello.ts";
import { type Guard, Objection } from "./guard.ts";
import { relay, reset } from "./relay.ts";
import { RequestGuard } from "./request-guard.ts";
import { ServerNameGuard } from "./server-name-guard.ts";

interface Checks {
  /** TLS may name no host but the tunnel's. */
  serverName: boolean;
  /** Nor may cleartext HTTP/1. */
  hostHeader: boolean;
  /** Cleartext HTTP/1 may hold none of their placeholders. */
  secrets: Secrets;
}

/** `server` is the dial, already under way. If it fails, the client is destroyed, and nothing is recorded. */
export function splice(tunnel: Tunnel, server: Promise<Socket>, checks: Checks): void {
  tunnel.client.on("error", ignore);
  server.then((socket) => join(tunnel, socket, checks)).catch(() => tunnel.client.destroy());
}

function join(tunnel: Tunnel, server: Socket, checks: Checks): void {
  const { client } = tunnel;
  /** Undefined until the client's first byte. */
  let guard: Guard | null | undefined;
  let stop = ignore;

  const guarded = <T>(step: () => T): T | null => {
    try {
      return step();
    } catch (error) {
      stop();
      reset(server);
      dismiss(tunnel, guard, error);
      return null;
    }
  };

  client.once("close", () => guard?.release?.());
  server.on("data", (chunk: Buffer) => guard?.hear?.(chunk));
  stop = relay(client, server, {
    admit: (chunk) =>
      guarded(() => {
        if (guard === undefined) guard = guardFor(tunnel, checks, chunk);
        return guard ? guard.admit(chunk) : chunk;
      }),
    end() {
      server.setTimeout(HALF_CLOSED_SILENCE_MS, () => reset(server));
      guarded(() => guard?.end());
    },
  });
}

function guardFor(tunnel: Tunnel, { serverName, hostHeader, secrets }: Checks, opening: Buffer): Guard | null {
  if (isRecordType(opening[0])) return serverName ? new ServerNameGuard(tunnel) : null;
  return hostHeader || !secrets.isEmpty ? new RequestGuard(tunnel, hostHeader, secrets) : null;
}

/** Whatever else a guard throws is a fault of ours, and ends the connection just the same. */
function dismiss(tunnel: Tunnel, guard: Guard | null | undefined, error: unknown): void {
  const { client } = tunnel;
  let farewell: Buffer | null | undefined;
  try {
    const { reason, message, request } =
      error instanceof Objection ? error : new Objection("invalid_request", errorMessage(error));
    const denial: Denial = { verdict: "deny", rule: tunnel.passage().rule, reason, detail: message };
    tunnel.record({ ...denial, method: request?.method ?? null, path: request?.path ?? null });
    farewell = guard?.farewell(denial, request);
  } catch {
    // The client is reset instead.
  }
  if (!farewell || !client.writable) {
    reset(client);
    return;
  }
  client.write(farewell);
  linger(client);
  closeSoon(client);
}
