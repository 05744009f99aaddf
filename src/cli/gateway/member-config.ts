// The configuration that the flags of `holdfast supervisor` stand for.
import { hostname } from "node:os";
import { resolve } from "node:path";
import type { MemberConfig } from "../../pool/member/config.ts";
import { MEMBER_NAME, POOL_TOKEN_PREFIX } from "../../pool/messages.ts";
import { gatewayUrl } from "../../remote/credentials.ts";
import { HOUR_MS, parseDuration } from "../../support/durations.ts";
import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import type { Values } from "../command.ts";
import { addressIn } from "./addresses.ts";
import type { MEMBER_FLAGS } from "./member-flags.ts";
import { readPem } from "./pem.ts";

const MAX_GATEWAYS = 64;

export function memberConfig(flags: Values<typeof MEMBER_FLAGS>): MemberConfig {
  const { "token-file": tokenFile, listen = "0", grace = "20s" } = flags;
  const urls = flags.gateway.flatMap((list) => list.split(",")).filter((url) => url.trim() !== "");
  const gateways = [...new Set(urls.map(gatewayUrl))];
  if (gateways.length === 0 || gateways.length > MAX_GATEWAYS)
    throw invalid(
      `Give --gateway with 1 to ${MAX_GATEWAYS} URLs, such as http://127.0.0.1:7420,http://127.0.0.1:7421.`,
    );
  // A path is shown in errors, and one that is the credential itself must not be.
  if (!tokenFile || new RegExp(`^(hf|${POOL_TOKEN_PREFIX})_[\\w-]{40,}$`).test(tokenFile.trim()))
    throw invalid("Give --token-file with the path of a file. `holdfast pool token > FILE` makes one.");
  const name = flags.name?.trim() ?? `${hostname().replace(/^\W+|[^\w.-]/g, "") || "supervisor"}-${process.pid}`;
  if (!MEMBER_NAME.test(name))
    throw invalid(
      `A supervisor's name is up to 128 letters, digits, ".", "_" and "-", and ${quoted(name)} is not that.`,
    );
  const graceMs = parseDuration(grace, "--grace");
  if (graceMs > HOUR_MS) throw invalid("--grace is at most 1h.");
  const ca = flags["ca-file"] === undefined ? undefined : readPem(flags["ca-file"]);
  const isInCluster = flags.kubernetes;
  return { gateways, tokenFile: resolve(tokenFile), ca, isInCluster, name, listen: addressIn(listen), graceMs };
}
