// Which gateway to speak to, and as whom.
import { HoldfastError } from "../api/errors.ts";
import type { ConnectOptions } from "../api/gateway.ts";
import { explained, invalid } from "../support/failures.ts";
import { readBounded } from "../support/files.ts";
import { decodeProse, quoted } from "../support/text.ts";
import { loadClient } from "./bundles/load.ts";
import type { GatewayClient } from "./client.ts";

const MAX_TOKEN_FILE_BYTES = 4096;

/** With no slash at its end. An error shows none of the text, which may be a token in the wrong place. */
export function gatewayUrl(text: string): string {
  const url = URL.canParse(text.trim()) ? new URL(text.trim()) : undefined;
  if (url && /^https?:$/.test(url.protocol) && !(url.username || url.password || url.search || url.hash)) {
    return url.href.replace(/\/+$/, "");
  }
  throw invalid(
    "A gateway's URL is such as https://holdfast.example.com or http://127.0.0.1:7420, with no token in it.",
  );
}

export function checkToken(text: string): string {
  if (/^(?!["'])[\x21-\x7e]{1,256}$/.test(text.trim())) return text.trim();
  throw new HoldfastError(
    "unauthenticated",
    'That is not a token. One starts with "hf_", and has no spaces or quotes.',
  );
}

export function readTokenFile(path: string): string {
  try {
    return decodeProse(readBounded(path, MAX_TOKEN_FILE_BYTES));
  } catch (error) {
    throw explained(`read the token in ${quoted(path)}`, error);
  }
}

export function tokenInEnvironment(): string | undefined {
  const { HOLDFAST_TOKEN, HOLDFAST_TOKEN_FILE } = process.env;
  if (HOLDFAST_TOKEN || !HOLDFAST_TOKEN_FILE) return HOLDFAST_TOKEN || undefined;
  const text = readTokenFile(HOLDFAST_TOKEN_FILE);
  if (text.trim()) return text;
  throw new HoldfastError("unauthenticated", `${quoted(HOLDFAST_TOKEN_FILE)} is empty. Put a token in it.`);
}

/** Resolves once the gateway has accepted the token. */
export async function openClient(options: ConnectOptions): Promise<GatewayClient> {
  const { HOLDFAST_URL, HOLDFAST_ORG } = process.env;
  const url = options.url ?? HOLDFAST_URL;
  if (!url) throw invalid("Say which gateway: give its url, or set HOLDFAST_URL.");
  // The environment's token and org are for the environment's gateway alone.
  const isUsual = !HOLDFAST_URL || url === HOLDFAST_URL || gatewayUrl(url) === gatewayUrl(HOLDFAST_URL);
  const token = options.token ?? (isUsual ? tokenInEnvironment() : undefined);
  if (!token) {
    throw new HoldfastError("unauthenticated", "A gateway needs a token. Set HOLDFAST_TOKEN, or run `holdfast login`.");
  }
  const client = new (await loadClient()).GatewayClient(gatewayUrl(url), checkToken(token));
  const own = await client.call("whoami", {}, { signal: options.signal });
  client.org = options.org ?? ((isUsual && HOLDFAST_ORG) || own.org);
  return client;
}
