// Sandboxes as the control plane shows them. The Python SDK fails without fields that the other never reads.
import { availableParallelism, totalmem } from "node:os";
import type { BoxSpec } from "../../../box/spec.ts";
import { volumeMounts } from "../../../box/volumes/users.ts";
import { falseIfOrphan } from "../../../store/database.ts";
import { nextPosition } from "../../../store/pages.ts";
import type { Queries } from "../../../store/tables.ts";
import { isoTime } from "../../../support/durations.ts";
import type { Fields } from "../../../support/json.ts";
import type { Call } from "../../call.ts";
import { sandboxDomain } from "../addresses.ts";
import { deadlineOf, noSuchSandbox, type Sandbox, type State } from "../sandbox.ts";

// The SDK offers a feature only from some version of E2B's daemon. This is the first that has them all.
const ENVD_VERSION = "0.6.4";
const MIB = 1024 * 1024;

function identityOf({ row, template }: Omit<Sandbox, "terms">): Fields {
  return { sandboxID: row.id, templateID: template, alias: template, clientID: "holdfast", envdVersion: ENVD_VERSION };
}

/** With no limit, it may use all of the machine's. */
export function sizeOf({ limits }: BoxSpec): { cpuCount: number; memoryBytes: number } {
  return { cpuCount: Math.ceil(limits.cpus ?? availableParallelism()), memoryBytes: limits.memory ?? totalmem() };
}

export function listedView(sandbox: Omit<Sandbox, "terms">, state: State): Fields {
  const { row, record } = sandbox;
  const { cpuCount, memoryBytes } = sizeOf(record.spec);
  return {
    ...identityOf(sandbox),
    startedAt: record.createdAt,
    endAt: isoTime(deadlineOf(row)),
    state,
    cpuCount,
    memoryMB: Math.round(memoryBytes / MIB),
    diskSizeMB: Math.round((record.spec.limits.disk ?? 0) / MIB),
    metadata: record.spec.labels,
    volumeMounts: volumeMounts(record).map(({ volume, target }) => ({ name: volume, path: target })),
  };
}

export function detailedView({ gateway }: Call, sandbox: Sandbox, state: State): Fields {
  const { allowInternet, egress, ingress, keeps, autoResume } = sandbox.terms;
  return {
    ...listedView(sandbox, state),
    domain: sandboxDomain(gateway),
    allowInternetAccess: allowInternet,
    network: { ...egress, ...ingress },
    lifecycle: { onTimeout: keeps ? "pause" : "kill", autoResume },
  };
}

/** Before the caller is shown `accessView`, so that the URLs that they sign with it can be recognised. */
export async function recordGrant(queries: Queries, { caller }: Call, id: string): Promise<void> {
  const isRecorded = await queries
    .insertInto("e2b_grants")
    .values({ box_id: id, token_id: caller.tokenId, position: nextPosition() })
    .onConflict((conflict) => conflict.doNothing())
    .execute()
    .catch(falseIfOrphan);
  if (!isRecorded) throw noSuchSandbox(id);
}

/** Even a client that asks for `secure: false` is given a token, and has to use it. */
export function accessView({ gateway, caller }: Call, sandbox: Sandbox): Fields {
  const issue = (purpose: "access" | "traffic") =>
    gateway.e2bCredentials.issue(purpose, sandbox.row.id, caller.tokenId);
  return {
    ...identityOf(sandbox),
    domain: sandboxDomain(gateway),
    envdAccessToken: issue("access"),
    trafficAccessToken: sandbox.terms.ingress.allowPublicTraffic ? null : issue("traffic"),
  };
}
