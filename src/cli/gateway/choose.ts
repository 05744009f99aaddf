// Whether a command is for this machine's boxes or a gateway's, and which gateway.
import { HoldfastError } from "../../api/errors.ts";
import type { ConnectOptions } from "../../api/gateway.ts";
import type { GatewayClient } from "../../remote/client.ts";
import { gatewayUrl, openClient, tokenInEnvironment } from "../../remote/credentials.ts";
import { readLogin } from "./login-file.ts";

/** As HOLDFAST_URL, it means this machine's own boxes, whoever is logged in. */
export const LOCAL = "local";
export const FOR_LOCAL_BOXES = `For a box on this machine, set HOLDFAST_URL=${LOCAL}, or run \`holdfast logout\`.`;

/** Null for this machine. A stored token goes only to the gateway that it is of, and the environment's likewise. */
export function chosenGateway(): (ConnectOptions & { url: string }) | null {
  const { HOLDFAST_URL, HOLDFAST_ORG } = process.env;
  if (HOLDFAST_URL === LOCAL) return null;
  const url = HOLDFAST_URL ? gatewayUrl(HOLDFAST_URL) : undefined;
  if (url && tokenInEnvironment()) return { url };
  const login = readLogin();
  if (!login || (url && url !== login.url)) return url ? { url } : null;
  return { url: login.url, token: tokenInEnvironment() ?? login.token, org: HOLDFAST_ORG || (login.org ?? undefined) };
}

/** What to type to reach this machine's boxes. It never throws, as a damaged login does not stand in their way. */
export function localHoldfast(): string {
  const explicit = `HOLDFAST_URL=${LOCAL} holdfast`;
  try {
    return chosenGateway() ? explicit : "holdfast";
  } catch {
    return explicit;
  }
}

/** For the commands that only a gateway has. */
export async function withClient<T>(work: (client: GatewayClient) => Promise<T>): Promise<T> {
  const gateway = chosenGateway();
  if (!gateway) {
    throw new HoldfastError(
      "unauthenticated",
      "This command is for a gateway. Sign in to one with `holdfast login URL`, or start one with `holdfast serve`.",
    );
  }
  const client = await openClient(gateway);
  try {
    return await work(client);
  } finally {
    client.close();
  }
}
