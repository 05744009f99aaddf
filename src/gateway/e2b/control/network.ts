// E2B's options for the network, as what a box may reach. The org's ceiling holds over them, as over any policy.
import type { z } from "zod";
import type { AddedHeader, ReachRequest } from "../../../box/network/options.ts";
import { isAddable } from "../../../egress/http/headers.ts";
import { parseRange } from "../../../policy/addresses.ts";
import { invalid } from "../../../support/failures.ts";
import { quoted } from "../../../support/text.ts";
import type { Call } from "../../call.ts";
import { changing } from "../../handlers/life.ts";
import { notOffered } from "../failures.ts";
import { type Egress, findOwn, saveDescription } from "../sandbox.ts";
import { requireRunning } from "./life.ts";
import { NETWORK_UPDATE } from "./requests.ts";
import { type Asked, DONE, type Reply } from "./route.ts";

const ALL_TRAFFIC = "0.0.0.0/0";
const MAX_HEADERS = 256;
/** What is shown for a header's value, which is often a credential. */
const HIDDEN = "[hidden]";

type Wish = z.output<typeof NETWORK_UPDATE>;

function checkedHeader(header: AddedHeader): AddedHeader {
  const { name, value } = header;
  if (!isAddable(name)) throw invalid(`A rule cannot set the header ${quoted(name)}. Leave it out.`);
  if (value === HIDDEN) throw invalid(`The header ${name} has the value that getInfo shows. Give its real one.`);
  if (/\$\{e2b\./.test(value)) throw notOffered("stored secrets and identities", `Give the header ${name} its value`);
  return header;
}

function headersIn({ rules }: Wish): AddedHeader[] {
  const headers = Object.entries(rules ?? {}).flatMap(([host, each]) =>
    each.flatMap(({ transform }) =>
      Object.entries(transform?.headers ?? {}).map(([name, value]) => ({ host: anyDepth(host), name, value })),
    ),
  );
  if (headers.length > MAX_HEADERS) throw invalid(`A sandbox's rules can set ${MAX_HEADERS} headers. Leave some out.`);
  return headers.map(checkedHeader);
}

/** E2B's star stands for any number of labels, and a policy's for one. */
function anyDepth(host: string): string {
  return host.trim().replace(/^\*\./, "**.");
}

/**
 * What is allowed beats what is denied. A name among the allowed denies all else: E2B refuses such a list without that,
 * so it is the one thing that it can mean.
 */
export function reachOf(wish: Wish): ReachRequest {
  if (wish.egressProxy) throw notOffered("egressProxy", "The operator can give the gateway an HTTPS_PROXY");
  const [allowed, denied] = [wish.allowOut?.map(anyDepth) ?? [], wish.denyOut?.map((text) => text.trim()) ?? []];
  const name = denied.find((text) => !parseRange(text));
  if (name !== undefined)
    throw invalid(`denyOut takes addresses and ranges, and ${quoted(name)} is neither. Put the others in allowOut.`);
  const isAll = (text: string) => text === ALL_TRAFFIC || text === "*";
  const hosts = allowed.filter((text) => !isAll(text));
  const isClosed =
    wish.allow_internet_access === false || denied.some(isAll) || hosts.some((text) => !parseRange(text));
  return { hosts, internetExcept: allowed.some(isAll) ? [] : isClosed ? null : denied, headers: headersIn(wish) };
}

export function egressOf({ allowOut, denyOut, rules }: Wish): Egress {
  const hidden = (headers: object) => Object.fromEntries(Object.keys(headers).map((name) => [name, HIDDEN]));
  const shown = Object.entries(rules ?? {}).map(([host, each]) => [
    host,
    each.map(({ transform }) => (transform?.headers ? { transform: { headers: hidden(transform.headers) } } : {})),
  ]);
  return {
    allowOut: allowOut ?? undefined,
    denyOut: denyOut ?? undefined,
    rules: rules ? Object.fromEntries(shown) : undefined,
  };
}

export async function updateNetwork(call: Call, { id, read }: Asked): Promise<Reply> {
  const wish = await read(NETWORK_UPDATE);
  const reach = reachOf(wish);
  const sandbox = await findOwn(call, id, "own");
  await requireRunning(call, sandbox, "change the network of");
  const terms = { ...sandbox.terms, allowInternet: wish.allow_internet_access ?? null, egress: egressOf(wish) };
  await changing(
    call,
    sandbox,
    () => call.tenant.lifecycle.changeNetwork(sandbox.record, { reach }),
    (queries) => saveDescription(queries, id, { template: sandbox.template, terms }),
  );
  return DONE;
}
