// Tells the user what a box was refused, and what would allow it.

import type { NetworkCall, NetworkEvent } from "../api/network.ts";
import type { Box } from "../box/box.ts";
import { isByCeiling } from "../policy/ceiling.ts";
import { isHostPattern } from "../policy/hosts.ts";
import { INFERENCE_HOST } from "../policy/model.ts";
import { whyUnreachable } from "../policy/read/place.ts";
import { hostAndPort, printable, quoted, shellWord } from "../support/text.ts";
import { WEB_PORTS } from "../support/urls.ts";
import { GITHUB_PROVIDER } from "./git/github-rules.ts";
import { notice } from "./report.ts";

const MAX_LINES = 10;
const MAX_SUBJECT_CHARACTERS = 200;
export const HEADINGS = { deny: "denied", audit: "audited, not blocked", error: "failed" };

/** Undefined if no allowed host would help. The box chose the name, which must not act as a pattern. */
export function placeThatWouldAllow(event: NetworkEvent): string | undefined {
  const { reason, host, port } = event;
  if (isByCeiling(event)) return undefined;
  const isPlain = host !== INFERENCE_HOST && !isHostPattern(host) && whyUnreachable(host) === null;
  return isPlain && (reason === "endpoint_not_listed" || reason === "program_not_listed")
    ? hostAndPort(host, port)
    : undefined;
}

function githubWayOut({ path }: NetworkEvent): string {
  if (path?.endsWith("/graphql")) return "GraphQL cannot be held to one repository. `gh api repos/…` works.";
  return "To allow a repository: --github OWNER/REPO, with :push to write to it.";
}

/** `allow` is what goes before a host to allow it. */
export function wayOut(event: NetworkEvent, allow: string): string {
  const { verdict, reason, rule, host, port, detail } = event;
  const command = `${allow} ${shellWord(WEB_PORTS.includes(port) ? host : hostAndPort(host, port))}`;
  const said = detail?.replace(/\.?$/, ".") ?? "";
  if (isByCeiling(event)) return `${said} Only an admin of the org can change its ceiling.`;
  if (host === INFERENCE_HOST && rule === null) return "To give it a route: --inference URL";
  if (reason === "endpoint_not_listed")
    return placeThatWouldAllow(event) ? `To allow it: ${command}` : "It cannot be allowed.";
  if (reason === "program_not_listed") return `The policy lists other programs for that host. To allow all: ${command}`;
  if (reason !== "policy_denied" || rule === null) return said;
  if (verdict === "audit") return `To block it, set "enforcement: enforce" in ${quoted(rule)}.`;
  const provider = /^_provider_(.*)/.exec(rule)?.[1];
  if (provider?.startsWith(GITHUB_PROVIDER)) return githubWayOut(event);
  return `${said} To allow it, change ${provider ? `a copy of the profile ${quoted(provider)}` : `${quoted(rule)} in the policy`}.`;
}

function callText({ operation_type, fields, method, tool }: NetworkCall): string {
  return [operation_type, fields?.join(" "), method, tool].filter(Boolean).join(" ");
}

export function describeEvent({ program, host, port, method, path, calls }: NetworkEvent): string {
  const words = [
    method,
    hostAndPort(host, port) + (path ?? ""),
    calls?.length && `(${calls.map(callText).join(", ")})`,
  ];
  return `${words.filter(Boolean).join(" ").slice(0, MAX_SUBJECT_CHARACTERS)} from ${program ?? "an unknown program"}`;
}

export type IsNews = (event: NetworkEvent) => boolean;

/** With `since`, the box is one that lives on, and only what has happened from then is told. */
export async function reportDenials(
  box: Box,
  { since, isNews }: { since?: Date; isNews?: IsNews } = {},
): Promise<void> {
  const [allow, from] = [since ? `holdfast allow ${box.name}` : "--allow", since?.toISOString() ?? ""];
  const last = new Map<string, NetworkEvent>();
  for await (const event of box.events({ follow: false })) {
    const subject = describeEvent(event);
    // What was allowed in the end needs no advice.
    if (event.verdict === "allow" && last.get(subject)?.rule === null) last.delete(subject);
    else if (event.verdict !== "allow" && event.time >= from && (isNews?.(event) ?? true)) last.set(subject, event);
  }
  for (const [subject, event] of [...last].slice(0, MAX_LINES)) {
    notice(printable(`${HEADINGS[event.verdict as keyof typeof HEADINGS]}: ${subject}. ${wayOut(event, allow)}`));
  }
  if (last.size > MAX_LINES) notice(`and ${last.size - MAX_LINES} more. \`logs --network\` has all of a named box's.`);
}
