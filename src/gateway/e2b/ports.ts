// A sandbox's ports, as the ingress finds them. All are open, to anyone who knows its id or else to its traffic token.
import type { IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";
import { connect as connectTls } from "node:tls";
import { boxRow, storedIn } from "../../store/boxes.ts";
import { ignore } from "../../support/async.ts";
import { textOf } from "../../support/json.ts";
import { isAtLeast } from "../access/roles.ts";
import { type Caller, findCaller, hasExpired } from "../access/tokens.ts";
import { audit, GATEWAY } from "../audit.ts";
import type { Gateway } from "../gateway.ts";
import type { Destination } from "../ingress/ingress.ts";
import { Refusal } from "../ingress/refusal.ts";
import { maySee } from "../sandboxes/find.ts";
import { ADDRESS_HEADERS, type SandboxAddress } from "./addresses.ts";
import { SandboxGone } from "./failures.ts";
import type { Guesses } from "./guesses.ts";
import { descriptionOf, isSandboxId, type Sandbox } from "./sandbox.ts";
import { awake } from "./waking.ts";

const TRAFFIC_HEADER = "e2b-traffic-access-token";
const TOKEN = /^hf_[\w-]{43}$/;
const OWN_HEADERS: string[] = [TRAFFIC_HEADER, ...ADDRESS_HEADERS];

/** The id of the token that the request's traffic token stands for. */
function trafficHolderIn({ e2bCredentials }: Gateway, id: string, { headers }: IncomingMessage): string | null {
  return e2bCredentials.read("traffic", id, textOf(headers[TRAFFIC_HEADER]));
}

async function holderOf({ database }: Gateway, id: string, tokenId: string | null): Promise<Caller> {
  const [caller, row] = tokenId ? [await findCaller(database, { tokenId }), await boxRow(database, id)] : [];
  const isOfOrg = caller && row && (caller.org.id === row.org_id || caller.isPlatformAdmin);
  if (isOfOrg && !hasExpired(caller) && isAtLeast(caller.role, "member") && maySee(caller, row)) return caller;
  throw new Refusal(403, `This sandbox's ports are not public. Send its trafficAccessToken as "${TRAFFIC_HEADER}".`);
}

/** Resolves to what stops the watching. */
async function admitHolder(gateway: Gateway, { row }: Sandbox, request: IncomingMessage, end: () => void) {
  const { watches } = gateway;
  const [{ epoch }, tokenId] = [watches, trafficHolderIn(gateway, row.id, request)];
  const { org, expiresAt } = await holderOf(gateway, row.id, tokenId);
  const check = () => holderOf(gateway, row.id, tokenId).then(ignore);
  return watches.add({ orgIds: [row.org_id, org.id], expiresAt, check, end }, epoch);
}

async function admit(gateway: Gateway, sandbox: Sandbox, request: IncomingMessage, end: () => void) {
  const { id, org_id: orgId, name: target } = sandbox.row;
  const unwatch = sandbox.terms.ingress.allowPublicTraffic ? ignore : await admitHolder(gateway, sandbox, request, end);
  const entry = {
    orgId,
    actor: GATEWAY,
    action: "sandboxes.start",
    target,
    detail: { id, reason: "traffic came for it" },
  };
  try {
    await awake(gateway, sandbox, (queries) => audit(queries, entry));
    return unwatch;
  } catch (error) {
    unwatch();
    throw error instanceof SandboxGone ? new Refusal(502, `${error.message}.`) : error;
  }
}

/** A client may send its usual headers to a port too. Those of the same names that are the app's own pass. */
function isCredential({ e2bCredentials }: Gateway, id: string, name: string, value: string): boolean {
  if (name === "x-access-token") return e2bCredentials.read("access", id, value) !== null;
  const key = name === "x-api-key" ? value : name === "authorization" ? value.replace(/^bearer +/i, "") : "";
  return TOKEN.test(key) || e2bCredentials.readKey(key) !== null;
}

/** The server's certificate is its own affair: the stream leads nowhere but to that port of that box. */
function secured(socket: Duplex): Duplex {
  return connectTls({ socket, rejectUnauthorized: false, servername: "localhost" }).on("close", () => socket.destroy());
}

/** Null for a name that is no sandbox's. */
export async function findSandboxPort(
  gateway: Gateway,
  guesses: Guesses,
  request: IncomingMessage,
  { id, port, isByName }: SandboxAddress,
): Promise<Destination | null> {
  const find = () => descriptionOf(gateway.database, id);
  const isGuess = isSandboxId(id) && trafficHolderIn(gateway, id, request) === null;
  const description = await (isGuess ? guesses.check(request, id, find) : find());
  const row = description && (await boxRow(gateway.database, id));
  const common = { id, port, isPublic: true, onTraffic: ignore };
  if (!description || !row) {
    const refuse = () => Promise.reject(new Refusal(502, `${new SandboxGone(id).message}.`));
    return isByName ? null : { ...common, admit: refuse, dial: refuse };
  }
  const sandbox = { ...description, row, record: storedIn(row).record };
  const { maskRequestHost, httpsPorts } = description.terms.ingress;
  return {
    ...common,
    host: maskRequestHost?.replaceAll(/\$\{PORT\}/g, String(port)),
    withholds: (name, value) => OWN_HEADERS.includes(name) || isCredential(gateway, id, name, value),
    isOnGatewaysName: !isByName,
    admit: (request, end) => admit(gateway, sandbox, request, end),
    async dial() {
      const stream = await gateway.tenants.of(row.org_id).handle(sandbox.record).dial(port);
      return httpsPorts?.includes(port) ? secured(stream) : stream;
    },
  };
}
