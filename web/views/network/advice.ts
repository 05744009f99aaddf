// Why something was refused, and whether allowing its host would lift that.
import type { NetworkEvent } from "../../../src/api/network.ts";

export const WEB_PORTS = [80, 443];
// The box chose the name, which must not act as a pattern, or as several hosts.
const PLAIN_HOST = /^[\w-]+(\.[\w-]+)*$|^[\da-f:]+$/i;
const UNALLOWABLE_HOST = /^inference\.local$|^169\.254\.|^fe80:/i;

export function placeText({ host, port }: Pick<NetworkEvent, "host" | "port">): string {
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}

function isByCeiling({ rule, detail }: NetworkEvent): boolean {
  return rule?.split(":")[0] === "ceiling" && !!detail?.startsWith("The org's ceiling");
}

export function canBeAllowed(event: NetworkEvent): boolean {
  const { reason, host } = event;
  const isUnlisted = reason === "endpoint_not_listed" || reason === "program_not_listed";
  return isUnlisted && !isByCeiling(event) && PLAIN_HOST.test(host) && !UNALLOWABLE_HOST.test(host);
}

/** `allowed` is as the box has them: HOST[:PORT]. */
export function isAllowedNow(event: NetworkEvent, allowed: string[]): boolean {
  return allowed.includes(placeText(event)) || (WEB_PORTS.includes(event.port) && allowed.includes(event.host));
}

export function adviceOn(event: NetworkEvent): string {
  const { verdict, reason, rule, detail } = event;
  const said = detail?.replace(/^./, (first) => first.toUpperCase()).replace(/\.?$/, ".") ?? "";
  if (verdict === "allow") return "";
  if (verdict === "error") return said;
  if (verdict === "audit") return `${said} It was only logged, and went through.`;
  if (canBeAllowed(event))
    return reason === "program_not_listed"
      ? "The policy lists other programs for this host."
      : "The policy does not list this host.";
  const cannot = `${said} Allowing the host cannot lift this`;
  if (isByCeiling(event)) return `${cannot}: only an admin of the org can change its ceiling.`;
  return reason === "policy_denied" && rule ? `${cannot}: change "${rule}" in the policy.` : `${cannot}.`;
}
