// Tells the user what a box was refused, and what would allow it.
import type { NetworkEvent } from "../api/network.ts";
import type { Box } from "../box/box.ts";
import { hostAndPort, printable, quoted, shellWord } from "../support/text.ts";
import { notice } from "./report.ts";

const MAX_LINES = 10;
const MAX_PATH_CHARACTERS = 120;
const HEADINGS = { deny: "denied", audit: "audited, not blocked", error: "failed" };

function wayOut(event: NetworkEvent): string {
  const { reason, rule, host, port, detail } = event;
  const flag = `--allow ${shellWord(port === 80 || port === 443 ? host : hostAndPort(host, port))}`;
  const said = detail?.replace(/\.?$/, ".") ?? "";
  if (host === "inference.local" && rule === null) return "To give it a route: --inference URL";
  if (reason === "endpoint_not_listed") return `To allow it: ${flag}`;
  if (reason === "program_not_listed") return `The policy lists other programs for that host. To allow all: ${flag}`;
  if (reason === "policy_denied" && rule !== null) return `${said} To allow it, change ${quoted(rule)} in the policy.`;
  return said;
}

function describe(event: NetworkEvent): string {
  const { program, host, port, method, path } = event;
  const request = method === null ? "" : `${method} `;
  const shown = `${request}${hostAndPort(host, port)}${path?.slice(0, MAX_PATH_CHARACTERS) ?? ""}`;
  return `${shown} from ${program ?? "an unknown program"}`;
}

export async function reportDenials(box: Box): Promise<void> {
  const lines = new Set<string>();
  for await (const event of box.events({ follow: false })) {
    if (event.verdict !== "allow") lines.add(`${HEADINGS[event.verdict]}: ${describe(event)}. ${wayOut(event)}`);
  }
  for (const line of [...lines].slice(0, MAX_LINES)) notice(printable(line));
  if (lines.size > MAX_LINES)
    notice(`and ${lines.size - MAX_LINES} more. \`logs --network\` has all of a named box's.`);
}
